/* Users' text in Markdown, as GitHub and GitLab read it. */
#pragma once

#include "support/buffer.h"

/* Appends `text` so that it shows as it is, on one line, in a paragraph or a table's cell: it makes
 * no markup, link, mention or formula. */
void ws_put_markdown_text(ws_buffer *out, const char *text);
