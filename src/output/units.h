#pragma once

#include "support/units.h"
