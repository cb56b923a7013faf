#include "cli/command.h"

const ws_command ws_command_tradeoff = {
    .name = "tradeoff",
    .summary = "time against energy, over the settings of a sweep",
    .help =
        "usage: wattspan tradeoff INPUT... [--by KEY,KEY] [OPTIONS]\n"
        "\n"
        "Which settings should I use? An INPUT is one of:\n"
        "  a run          its folder, id or name, or a folder of runs; it says that it\n"
        "                 reached its target by run.add_scalar(\"reached\", 1)\n"
        "  a CSV file     with the columns bs, pl (W), energy (J), reached and time (s)\n"
        "  a history.py   Zeus's list of HistoryEntry; parsed, never executed\n"
        "A run or row that is unusable, or still running, is listed and left out.\n"
        "\n"
        "  --by KEY,KEY      a point is one combination of these keys, which are those of\n"
        "                    'wattspan ls' or a file's columns (default batch_size,power_limit)\n"
        "  --eta X           the best has the least X * energy + (1 - X) * max power * time;\n"
        "                    0 cares only for time, 1 only for energy (default 0.5)\n"
        "  --max-power W     default: the inputs' highest power limit times the GPU count\n"
        "  --baseline BS,PL  show the energy saved over this batch size and power limit;\n"
        "                    with --by, over these values of its keys\n"
        "  --json            one object, in seconds, joules and watts\n"
        "\n"
        "examples:\n"
        "  wattspan tradeoff wattspan-runs\n"
        "  wattspan tradeoff wattspan-runs --by lr,batch_size,model.width --max-power 300\n"
        "  wattspan tradeoff sweep.csv --baseline 256,250\n"
        "  wattspan tradeoff history.py --max-power 300 --eta 0.8\n",
    .main = ws_cli_run_python,
};
