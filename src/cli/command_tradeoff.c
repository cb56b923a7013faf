#include "cli/command.h"

const ws_command ws_command_tradeoff = {
    .name = "tradeoff",
    .summary = "time against energy, over batch sizes and power limits",
    .help =
        "usage: wattspan tradeoff INPUT... [--eta X] [--max-power W] [--baseline BS,PL] [--json]\n"
        "\n"
        "Which batch size and power limit should I use? An INPUT is one of:\n"
        "  a run          its folder, id or name, or a folder of runs; needs\n"
        "                 config[\"batch_size\"], and says that it reached its target by\n"
        "                 run.add_scalar(\"reached\", 1)\n"
        "  a CSV file     with the columns bs, pl (W), energy (J), reached and time (s)\n"
        "  a history.py   Zeus's list of HistoryEntry; parsed, never executed\n"
        "\n"
        "  --eta X           the best has the least X * energy + (1 - X) * max power * time;\n"
        "                    0 cares only for time, 1 only for energy (default 0.5)\n"
        "  --max-power W     default: the inputs' highest power limit times the GPU count\n"
        "  --baseline BS,PL  show the energy saved over this batch size and power limit\n"
        "  --json            one object, in seconds, joules and watts\n"
        "\n"
        "examples:\n"
        "  wattspan tradeoff wattspan-runs\n"
        "  wattspan tradeoff sweep.csv --baseline 256,250\n"
        "  wattspan tradeoff history.py --max-power 300 --eta 0.8\n",
    .main = ws_cli_run_python,
};
