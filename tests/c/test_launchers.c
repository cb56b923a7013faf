/* Launches acted out by their variables, with real processes. A shell stands for each launcher, and
 * this program, run again as `$RANKED`, for each rank. */
#include "helpers/claiming.h"
#include "store/folder.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static char program[4096];

/* Its words are done in order. Each `init` leaves its warning, if any, as a line of output. */
static int be_rank(char **words) {
    wattspan_options options = {0};
    const char *project = "p";
    ws_process_state ending = WS_FINISHED;
    for (; *words; words++) {
        const char *value = strchr(*words, '=') ? strchr(*words, '=') + 1 : "";
        ws_claim claim;
        wattspan_error error;
        if (strncmp(*words, "rank=", 5) == 0) {
            options.has_rank = 1;
            options.rank = (int)strtol(value, NULL, 10);
        } else if (strncmp(*words, "size=", 5) == 0) {
            options.world_size = (int)strtol(value, NULL, 10);
        } else if (strncmp(*words, "name=", 5) == 0) {
            options.run_name = value;
        } else if (strncmp(*words, "project=", 8) == 0) {
            project = value;
        } else if (strncmp(*words, "sh=", 3) == 0) {
            if (system(value) != 0) // NOLINT(cert-env33-c)
                return 1;
        } else if (strncmp(*words, "set=", 4) == 0) {
            putenv(*words + 4);
        } else if (strcmp(*words, "resume") == 0) {
            options.resume = WATTSPAN_RESUME_MUST;
        } else if (strcmp(*words, "crash") == 0) {
            ending = WS_RUNNING;
        } else if (ws_claim_run(project, &options, WS_ROLE_RANK, &claim, &error)) {
            printf("%s", claim.warning);
            test_claim_end(&claim, ending, claim.next_step + 10);
        } else {
            printf("%s", error.message);
        }
    }
    return 0;
}

typedef struct scene {
    const char *name;
    const char *script;
    const char *runs;   /* each run's files as ranks; sorted, and parted by | */
    const char *output; /* a part of it; NULL for none at all */
    int64_t last_step;  /* if not 0, the least and the most that ranks reached in the end */
} scene;

/* `ranks 'R...' COMMAND` starts a child of the present shell for each $r. `hosts SCRIPT...` starts
 * a shell for each, and lets them go together, as a rendezvous would. `torchrun 'R...' WORLD LOCAL
 * COMMAND`, `srun STEP 'R...' WORLD COMMAND`, `sbatch JOB REQUEUES SCRIPT`, `plain 'R...' WORLD
 * COMMAND` set those launchers' variables. `two_hosts VARIABLES [WORDS]` starts four ranks under
 * two parents, with $r and the local rank $l. */
static const char prelude[] =
    "ranks() { for r in $1; do eval \"exec env $2\" & done; wait; }\n"
    "hosts() { go=$WATTSPAN_DIR/.go; for host; do (until [ -e $go ]; do sleep .01; done; "
    "eval \"$host\"; :) & done; sleep .02; : >$go; wait; rm $go; sleep .03; }\n"
    "torchrun() { ranks \"$1\" \"RANK=\\$r LOCAL_RANK=\\$((r % $3)) WORLD_SIZE=$2 "
    "LOCAL_WORLD_SIZE=$3 TORCHELASTIC_RUN_ID=${ID:-none} TORCHELASTIC_RESTART_COUNT=${TRY:-0} "
    "MASTER_ADDR=node0 MASTER_PORT=${PORT:-29500} $4\"; }\n"
    "srun() { for n in $2; do ranks $n \"SLURM_STEP_ID=$1 SLURM_PROCID=$n SLURM_NTASKS=$3 $4\" & "
    "done; wait; }\n"
    "sbatch() { (export SLURM_JOB_ID=$1 SLURM_RESTART_COUNT=$2 SLURM_PROCID=0 SLURM_NTASKS=2; "
    "eval \"$3\"; :); }\n"
    "plain() { ranks \"$1\" \"RANK=\\$r WORLD_SIZE=$2 $3\"; }\n"
    "two_hosts() { for h in '0 1' '2 3'; do (for r in $h; do l=$((r % 2)); "
    "eval \"exec env $1 $RANKED $2 init\" & done; wait) & done; wait; }\n"
    "I=\"$RANKED init\"\n";

static const scene scenes[] = {
    {"one host", "torchrun '0 1 2 3' 4 4 \"$I\"", "0 1 2 3"},
    {"rank 0 alone, then all", "(torchrun 0 2 2 \"$I\"); (torchrun '1 0' 2 2 \"$I\")", "0|0 1"},
    {"two at once", "(torchrun '0 1' 2 2 \"$I\") & (torchrun '0 1' 2 2 \"$I\"); wait", "0 1|0 1"},
    {"three inits", "torchrun '0 1' 2 2 \"$I init init\"", "0 1|0 1|0 1"},
    {"two scripts in a wrapper", "torchrun '0 1' 2 2 \"sh -c '$I; $I; :'\"", "0 1|0 1"},
    {"a rank's child", "torchrun '0 1' 2 2 \"$I 'sh=$I'\"", "0|0|0 1"},
    {"a restart", "torchrun '0 1' 2 2 \"$RANKED crash init\"; TRY=1; torchrun '0 1' 2 2 \"$I\"",
     "0 0 1 1", NULL, 20},
    {"a restart of two runs",
     "torchrun '0 1' 2 2 \"$I init\"; TRY=1; torchrun '0 1' 2 2 \"$I init\"", "0 0 1 1|0 0 1 1"},
    {"two hosts with no id", "hosts 'torchrun \"0 1\" 4 2 \"$I\"' 'torchrun \"2 3\" 4 2 \"$I\"'",
     "0 1 2 3", "WATTSPAN_RUN_ID"},
    {"a reused rendezvous id",
     "ID=x; for job in 1 2; do hosts 'torchrun 0 2 1 \"$I\"' 'torchrun 1 2 1 \"$I\"'; done",
     "0 1|0 1"},
    {"one id on two ports",
     "ID=x; on() { PORT=$1; torchrun $2 2 1 \"$I\"; }; hosts 'on 1 0' 'on 2 1' 'on 2 0' 'on 1 1'",
     "0 1|0 1"},
    {"a rank that never came", "ID=x; (torchrun 0 2 1 \"$I\"); sleep .03; (torchrun 1 2 1 \"$I\")",
     "0|1"},
    {"a restart on a new port",
     "ID=x; torchrun '0 1' 2 2 \"$I\"; TRY=1 PORT=7; torchrun '0 1' 2 2 \"$I\"", "0 0 1 1"},
    {"a host joins",
     "ID=x; hosts 'torchrun 0 1 1 \"$RANKED crash init\"; : >$go.1; torchrun 0 2 1 \"$I\"' 'until "
     "[ -e $go.1 ]; do sleep .01; done; torchrun 1 2 1 \"$I\"'",
     "0 0 1"},
    {"hosts swap ranks on a new port",
     "ID=x; export WATTSPAN_RUN_ID=x; node() { torchrun $1 2 1 \"$RANKED crash init\"; : >$go.$1; "
     "until [ -e $go.$2 ]; do sleep .01; done; PORT=7; torchrun $2 2 1 \"$I\"; }; hosts 'node 0 1' "
     "'node 1 0'",
     "0 0 1 1", NULL, 20},
    {"nothing to agree on",
     "for n in 0 1; do (plain $n 2 \"LOCAL_RANK=0 LOCAL_WORLD_SIZE=1 $I\"); done", "0|1",
     "WATTSPAN_RUN_ID"},
    {"an id for all hosts",
     "export WATTSPAN_RUN_ID=x; for n in 0 1; do (plain $n 2 \"LOCAL_WORLD_SIZE=1 $I\"); done",
     "0 1"},
    {"that id again",
     "export WATTSPAN_RUN_ID=x; (torchrun 0 2 2 \"$I\"); (torchrun '0 1' 2 2 \"$I\")", "0",
     "already used"},
    {"that id, restarted",
     "export WATTSPAN_RUN_ID=x; torchrun '0 1' 2 2 \"$I\"; TRY=1; torchrun '0 1' 2 2 \"$I\"",
     "0 0 1 1", NULL, 20},
    {"a resume with more ranks",
     "export WATTSPAN_RUN_ID=x; (torchrun 0 1 1 \"$I\"); (for n in 0 1 2; do torchrun $n 3 3 "
     "\"$RANKED resume init\"; done)",
     "0 0 1 2", NULL, 20},
    {"a shell's two jobs",
     "export MASTER_ADDR=localhost; plain '0 1' 2 \"$I\"; plain '0 1' 2 \"$I\"", "0 1|0 1"},
    {"a shell's job that lost a rank",
     "plain 0 2 \"$RANKED crash init\"; sleep .03; export LOCAL_WORLD_SIZE=2; plain 1 2 \"$I\"; "
     "plain 0 2 \"$I\"",
     "0|0 1"},
    {"a shell's job of rank 0 alone, then of all",
     "export MASTER_ADDR=localhost; plain 0 2 \"$I\"; sleep .25; sleep 60 & plain() { RANK=$1 "
     "WORLD_SIZE=2 $I; }; plain 1; plain 0; kill $!",
     "0|0 1"},
    {"ranks by argument",
     "for job in 1 2; do $RANKED rank=0 size=2 init; $RANKED rank=1 size=2 init; done", "0 1|0 1"},
    {"scripts in a row and at once", "$I; $I & $I; wait", "0|0|0"},
    {"a script's job",
     "export WATTSPAN_RUN_ID=x MASTER_ADDR=localhost; $I \"sh=RANK=1 WORLD_SIZE=2 $I; RANK=0 "
     "WORLD_SIZE=2 $I; :\"",
     "0|0 1"},
    {"a script's script", "$I \"sh=$I\"", "0|0"},
    {"two steps", "sbatch 7 0 'srun 0 \"0 1\" 2 \"$I\"; srun 1 \"0 1\" 2 \"$I\"'", "0 1|0 1"},
    {"a batch script's processes", "sbatch 7 0 '$I; $I'", "0|0"},
    {"a requeue", "for n in 0 1 2; do sbatch 7 $n 'srun 0 \"0 1\" 2 \"$I\"'; done", "0 0 0 1 1 1",
     NULL, 30},
    {"a requeued batch script", "for n in 0 1; do sbatch 7 $n '$I; $I'; done", "0 0|0 0", NULL, 20},
    {"a requeue that skips a stage",
     "sbatch 7 0 '$RANKED name=a init; srun 0 \"0 1\" 2 \"$RANKED name=b init\"';"
     "sbatch 7 1 'srun 0 \"0 1\" 2 \"$RANKED name=b init\"'",
     "0|0 0 1 1"},
    {"a requeue of another project", "sbatch 7 0 '$I'; sbatch 7 1 '$RANKED project=q init'", "0|0"},
    {"two job ids", "for n in 7 8; do sbatch $n 1 'srun 0 \"0 1\" 2 \"$I\"'; done", "0 1|0 1"},
    {"standalone tasks, requeued",
     "export WATTSPAN_STANDALONE=1; for n in 0 1; do sbatch 7 $n 'srun 0 \"0 1\" 2 \"$I\"'; done",
     "0 0|0 0"},
    {"torchrun in srun, requeued",
     "node() { export SLURM_STEP_ID=0 SLURM_PROCID=$1; torchrun \"$2\" 4 2 \"$I\"; };"
     "for n in 0 1; do PORT=$n; sbatch 7 $n \"hosts 'node 0 \\\"0 1\\\"' 'node 1 \\\"2 3\\\"'\"; "
     "done",
     "0 0 1 1 2 2 3 3"},
    {"two torchruns in a batch script",
     "sbatch 7 0 '(torchrun \"0 1\" 2 2 \"$I\") & (torchrun \"0 1\" 2 2 \"$I\"); wait'", "0 1|0 1"},
    {"srun's variables, copied",
     "sbatch 7 0 'srun 0 \"0 1\" 2 \"sh -c \\\"RANK=\\$r WORLD_SIZE=2 $I; :\\\"\"'", "0 1"},
    {"srun with PMI", "sbatch 7 0 'srun 0 \"0 1\" 2 \"PMI_RANK=\\$r PMI_SIZE=2 $I\"'", "0 1"},
    {"Open MPI 5 on two hosts",
     "for job in 1 2; do for n in 0 1; do ranks $n \"OMPI_COMM_WORLD_RANK=$n "
     "OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_LOCAL_SIZE=1 PMIX_NAMESPACE=prterun-node0-$job@1 $I\" "
     "& done; done; wait",
     "0 1|0 1"},
    {"MPICH on two hosts",
     "proxy() { exec sh -c \"PMI_RANK=$1 PMI_SIZE=2 MPI_LOCALNRANKS=1 $I; :\" proxy --control-port "
     "node0:4711; }; hosts 'proxy 0' 'proxy 1'",
     "0 1"},
    {"DeepSpeed on two hosts",
     "export MASTER_ADDR=node0 MASTER_PORT=1; node() { plain \"$*\" 4 \"LOCAL_RANK=\\$((r % 2)) "
     "LOCAL_SIZE=2 $I\"; }; hosts 'node 0 1' 'node 2 3'",
     "0 1 2 3", "WATTSPAN_RUN_ID"},
    {"no sign of the other ranks", "for n in 0 1; do (plain $n 2 \"$I\"); done", "0|1",
     "WATTSPAN_RUN_ID"},
    {"Lightning", "$I \"sh=LOCAL_RANK=1 NODE_RANK=0 WORLD_SIZE=2 exec $I\"", "0 1"},
    {"Lightning, requeued",
     "for n in 0 1; do sbatch 7 $n '$I \"sh=LOCAL_RANK=1 NODE_RANK=0 WORLD_SIZE=2 exec $I\"'; done",
     "0 0 1 1"},
    {"Lightning on two hosts",
     "export WATTSPAN_RUN_ID=x WORLD_SIZE=4; for n in 0 1; do NODE_RANK=$n $I "
     "\"sh=LOCAL_RANK=1 exec $I\"; done",
     "0 1 2 3", "pass rank="},
    {"PALS, twice at once",
     "for id in a b; do two_hosts 'PALS_RANKID=$r PALS_LOCAL_RANKID=$l PALS_APID=$id PMI_RANK=$r "
     "PMI_SIZE=4' & done; wait",
     "0 1 2 3|0 1 2 3"},
    {"PALS with no size",
     "two_hosts 'PALS_RANKID=$r PALS_LOCAL_RANKID=$l PALS_LOCAL_SIZE=2 PALS_APID=a PMIX_RANK=$r'",
     "0 1 2 3"},
    {"PALS's variables, copied in the script",
     "two_hosts 'PALS_RANKID=$r PALS_LOCAL_RANKID=$l PALS_LOCAL_SIZE=2 PALS_APID=a' "
     "'set=RANK=$r set=LOCAL_RANK=$l set=WORLD_SIZE=4'",
     "0 1 2 3"},
    {"PALS with no id", "two_hosts 'PALS_RANKID=$r PALS_LOCAL_RANKID=$l PALS_LOCAL_SIZE=2'",
     "0 1|2 3", "WATTSPAN_RUN_ID"},
    {"srun with PALS's variables, requeued",
     "for n in 0 1; do sbatch 7 $n 'srun 0 \"0 1\" 2 \"PALS_RANKID=\\$r PALS_APID=7 $I\"'; done",
     "0 0 1 1"},
    {"Flux, twice at once",
     "for id in f1 f2; do two_hosts 'FLUX_TASK_RANK=$r FLUX_TASK_LOCAL_ID=$l FLUX_JOB_SIZE=4 "
     "FLUX_JOB_ID=$id PMI_RANK=$r PMI_SIZE=4' & done; wait",
     "0 1 2 3|0 1 2 3"},
    {"torchrun in Flux",
     "export FLUX_JOB_ID=f FLUX_JOB_SIZE=2; ID=x; node() { export FLUX_TASK_RANK=$1; "
     "torchrun \"$2\" 4 2 \"$I\"; }; hosts 'node 0 \"0 1\"' 'node 1 \"2 3\"'",
     "0 1 2 3"},
    {"PMIx alone", "two_hosts 'PMIX_RANK=$r PMIX_NAMESPACE=a'", "0 1 2 3"},
    {"PMIx with no namespace", "two_hosts 'PMIX_RANK=$r'", "0 1|2 3", "WATTSPAN_RUN_ID"},
    {"PMIx with no namespace, but an id", "two_hosts 'PMIX_RANK=$r WATTSPAN_RUN_ID=x'", "0 1 2 3"},
    {"MPI_Init under torchrun", "torchrun '0 1' 2 2 \"$RANKED set=PMIX_RANK=0 init\"", "0 1"},
    {"an LSF array of two jsruns each",
     "for index in 1 2; do (for step in 1 2; do two_hosts 'LSB_JOBID=9 LSB_JOBINDEX=$index "
     "JSM_NAMESPACE_RANK=$r JSM_NAMESPACE_SIZE=4 JSM_NAMESPACE_LOCAL_RANK=$l'; done) & done; wait",
     "0 1 2 3|0 1 2 3|0 1 2 3|0 1 2 3"},
    {"Ray Train, two groups on two hosts",
     "worker() { exec env RAY_RAYLET_PID=1 RAY_JOB_ID=01 $RANKED set=RANK=$1 set=LOCAL_RANK=0 "
     "set=NODE_RANK=$1 set=WORLD_SIZE=2 set=LOCAL_WORLD_SIZE=1 set=MASTER_ADDR=node0 "
     "set=MASTER_PORT=$2 init; }; raylet() { worker $1 5 & worker $1 6 & wait; }; "
     "hosts 'raylet 0' 'raylet 1'",
     "0 1|0 1"},
    {"nonsense in the variables", "RANK=x WORLD_SIZE=2 $I; RANK=5 WORLD_SIZE=2 $I", "0|0"},
};

static int compare_texts(const void *left, const void *right) { return strcmp(left, right); }

static void describe_run(const char *folder, char *text, const scene *acted) {
    ws_paths files;
    assert_true(ws_list_folder(folder, WS_RUN_FILE_SUFFIX, &files, NULL));
    int64_t reached[10] = {0};
    for (size_t i = 0; i < files.count; i++) {
        ws_record *header = ws_read_process(files.items[i], NULL);
        ws_pulse_record pulse;
        assert_true(header && ws_read_last_pulse(files.items[i], &pulse));
        uint64_t rank = header->process.rank;
        reached[rank] = WS_MAX(reached[rank], pulse.next_step);
        sprintf(text + strlen(text), "%s%" PRIu64, i ? " " : "", rank);
        free(header);
    }
    for (size_t rank = 0; acted->last_step && rank < WS_COUNT(reached) && reached[rank]; rank++)
        assert_int_equal(reached[rank], acted->last_step);
    ws_paths_free(&files);
}

static const scene *next_scene = scenes;

static void act_out(void **state) {
    const scene *acted = next_scene++;
    char script[4096];
    char output[4096] = "";
    snprintf(script, sizeof script, "RANKED='" EMULATOR " %.1000s'\n%s%s", program, prelude,
             acted->script);
    FILE *shell = popen(script, "r"); // NOLINT(cert-env33-c)
    assert_true(fread(output, 1, sizeof output - 1, shell) < sizeof output - 1);
    assert_int_equal(pclose(shell), 0);
    if (acted->output)
        assert_non_null(strstr(output, acted->output));
    else
        assert_string_equal(output, "");

    ws_paths folders;
    char runs[8][64] = {0};
    assert_true(ws_list_folder(*state, "", &folders, NULL) && folders.count <= WS_COUNT(runs));
    for (size_t i = 0; i < folders.count; i++)
        describe_run(folders.items[i], runs[i], acted);
    qsort(runs, folders.count, sizeof runs[0], compare_texts);
    char all[sizeof runs + 8] = "";
    for (size_t i = 0; i < folders.count; i++)
        snprintf(all + strlen(all), sizeof all - strlen(all), "%s%s", i ? "|" : "", runs[i]);
    ws_paths_free(&folders);
    assert_string_equal(all, acted->runs);
}

int main(int argc, char **argv) {
    if (argc > 1)
        return be_rank(argv + 1);
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        return 1;
    struct CMUnitTest tests[WS_COUNT(scenes)];
    for (size_t i = 0; i < WS_COUNT(scenes); i++) {
        tests[i] = (struct CMUnitTest)test_claiming(act_out);
        tests[i].name = scenes[i].name;
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
