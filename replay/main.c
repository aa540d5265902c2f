/* ebb-replay: runs a trace through the library, on a GPU or on the simulator. */
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "base/settings.h"
#include "driver/sim.h"
#include "replay/replay.h"

enum { EXIT_USAGE = 2, EXIT_DOES_NOT_FIT = 3, MOST_SLOWER = 1000 };

static const char usage[] =
    "usage: ebb-replay TRACE [--budget SIZE] [--simulate] [--verify] [--json]\n"
    "\n"
    "TRACE is lines of \"a ID BYTES\" and \"f ID\", or a file from `ebbtide run --trace`; plain or gzipped.\n"
    "\n"
    "  --budget SIZE       device memory to use, such as 8GiB (default: what the card has free)\n"
    "  --host-budget SIZE  pinned host memory to use\n"
    "  --disk-budget SIZE  disk space to use, with --verify or --predict; the second writes no file\n"
    "  --simulate          run on the simulator instead of a GPU\n"
    "  --verify            write each block when it is allocated, and check it before it is freed\n"
    "  --predict           predict the time of a recorded trace, on the simulator's virtual clock\n"
    "  --link SIZE         for --predict: bytes a second to the device, such as 12GB (default: 55GB)\n"
    "  --both-ways SIZE    for --predict: the same in both directions at once (default: 1.73 of --link)\n"
    "  --disk-read SIZE    for --predict: bytes a second from the disk (default: 1.7GB)\n"
    "  --disk-write SIZE   for --predict: bytes a second to the disk (default: 0.75GB)\n"
    "  --slower FACTOR     for --predict: kernels take this many times as long as recorded\n"
    "  --packs-to SHARE    for --predict: pages pack to this share of their size (default: 1, not at all)\n"
    "  --whole-steps       for --predict: a step lasts until the optimizer's update, whatever the marks\n"
    "  --json              print one JSON object\n"
    "\n"
    "Exit status: 0, 1 for an error, 2 for bad usage, 3 if the trace does not fit the budgets.\n";

typedef struct request {
    const char *path, *budget, *host_budget, *disk_budget, *link, *both_ways, *disk_read, *disk_write;
    double slower, packs_to;
    bool simulate, verify, predict, whole_steps, json;
} request;

typedef struct outcome {
    ebb_stats first; /* after the first pass */
    uint64_t words, warm_ns, warm_remaps, warm_remap_ns;
    prediction predicted;
} outcome;

static request parse_arguments(int argc, char **argv) {
    static const struct option options[] = {{"budget", required_argument, NULL, 'b'},
                                            {"host-budget", required_argument, NULL, 'H'},
                                            {"disk-budget", required_argument, NULL, 'D'},
                                            {"disk-read", required_argument, NULL, 'r'},
                                            {"disk-write", required_argument, NULL, 'o'},
                                            {"link", required_argument, NULL, 'l'},
                                            {"both-ways", required_argument, NULL, 'w'},
                                            {"slower", required_argument, NULL, 'k'},
                                            {"simulate", no_argument, NULL, 's'},
                                            {"verify", no_argument, NULL, 'v'},
                                            {"predict", no_argument, NULL, 'p'},
                                            {"whole-steps", no_argument, NULL, 'W'},
                                            {"json", no_argument, NULL, 'j'},
                                            {"packs-to", required_argument, NULL, 'P'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    request asked = {.slower = 1, .packs_to = 1};
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        if (option == 'h' || option == '?') {
            fputs(usage, option == 'h' ? stdout : stderr);
            exit(option == 'h' ? EXIT_SUCCESS : EXIT_USAGE);
        }
        asked.budget = option == 'b' ? optarg : asked.budget;
        asked.host_budget = option == 'H' ? optarg : asked.host_budget;
        asked.disk_budget = option == 'D' ? optarg : asked.disk_budget;
        asked.disk_read = option == 'r' ? optarg : asked.disk_read;
        asked.disk_write = option == 'o' ? optarg : asked.disk_write;
        asked.link = option == 'l' ? optarg : asked.link;
        asked.both_ways = option == 'w' ? optarg : asked.both_ways;
        asked.slower = option == 'k' ? strtod(optarg, NULL) : asked.slower;
        asked.packs_to = option == 'P' ? strtod(optarg, NULL) : asked.packs_to;
        asked.simulate |= option == 's' || option == 'p';
        asked.verify |= option == 'v';
        asked.predict |= option == 'p';
        asked.whole_steps |= option == 'W';
        asked.json |= option == 'j';
    }
    bool has_rates =
        asked.link || asked.both_ways || asked.disk_read || asked.disk_write || asked.packs_to < 1;
    if (!(asked.packs_to > 0 && asked.packs_to <= 1)) {
        fputs("ebb-replay: --packs-to SHARE needs a number above 0 and up to 1, such as 0.71\n", stderr);
        exit(EXIT_USAGE);
    }
    if (optind != argc - 1 || (asked.predict ? asked.verify : has_rates) ||
        !(asked.slower > 0 && asked.slower <= MOST_SLOWER)) {
        fputs(usage, stderr);
        exit(EXIT_USAGE);
    }
    asked.path = argv[optind];
    return asked;
}

#define MOST_ADDED_CARD_BYTES (4096 * GIB)

/* Without a text, the rate stays as it is. */
static ebb_status read_rate(const char *flag, const char *text, double *bytes_per_s) {
    if (!text)
        return EBB_OK;
    uint64_t rate = 0;
    ebb_status status = ebb_parse_size(text, &rate);
    if (status != EBB_OK)
        return status;
    if (rate < 1000000)
        return fail(EBB_ERROR_INVALID_SETTING, "%s is in bytes a second, and needs a unit, as in 12GB", flag);
    if (strchr(text, 'b'))
        fprintf(stderr, "ebb-replay: %s %s is read as bytes a second, not bits\n", flag, text);
    *bytes_per_s = (double)rate;
    return EBB_OK;
}

/* The card is as large as the budget asks for, within reason, and the other rates follow the inbound one. */
static ebb_status start_timed_simulator(const request *asked) {
    sim_options options = sim_defaults();
    settings chosen;
    double rate = options.in_bytes_per_s;
    ebb_status status = settings_load(&chosen);
    if (status == EBB_OK)
        status = read_rate("--link", asked->link, &rate);
    if (status == EBB_OK)
        status = read_rate("--disk-read", asked->disk_read, &options.disk_read_bytes_per_s);
    if (status == EBB_OK)
        status = read_rate("--disk-write", asked->disk_write, &options.disk_write_bytes_per_s);
    uint64_t both_rate = (uint64_t)(options.both_bytes_per_s * rate / options.in_bytes_per_s);
    if (status == EBB_OK && asked->both_ways)
        status = ebb_parse_size(asked->both_ways, &both_rate);
    if (status != EBB_OK)
        return status;
    if ((double)both_rate < rate)
        return fail(EBB_ERROR_INVALID_SETTING,
                    "--both-ways is a sum over both directions, so at least --link");
    options.timed = true;
    options.packed_share = asked->packs_to;
    if (chosen.budget_bytes != SETTING_AUTO)
        options.card_bytes += min_of(chosen.budget_bytes, MOST_ADDED_CARD_BYTES);
    options.out_bytes_per_s *= rate / options.in_bytes_per_s;
    options.both_bytes_per_s = (double)both_rate;
    options.in_bytes_per_s = rate;
    return sim_start(&options) ? EBB_OK : fail(EBB_ERROR_DRIVER, "the simulator did not start");
}

static ebb_status start_library(const request *asked) {
    const char *values[][2] = {{"budget", asked->budget},
                               {"host_budget", asked->host_budget},
                               {"disk_budget", asked->disk_budget},
                               {"simulate", asked->predict ? "timed" : (asked->simulate ? "on" : NULL)},
                               {"quiet", "on"}};
    ebb_status status = EBB_OK;
    for (size_t i = 0; i < sizeof values / sizeof *values && status == EBB_OK; i++)
        status = values[i][1] ? ebb_configure(values[i][0], values[i][1]) : EBB_OK;
    if (status == EBB_OK && asked->predict)
        status = start_timed_simulator(asked);
    if (status == EBB_OK)
        status = ebb_init();
    if (status == EBB_ERROR_NO_DRIVER)
        return fail(status, "%s; --simulate runs without a GPU", ebb_last_error());
    return status == EBB_OK && (asked->verify || asked->predict) ? ebb_enable_moves() : status;
}

static ebb_status get_stats(ebb_stats *stats) {
    stats->struct_bytes = sizeof *stats;
    return ebb_get_stats(0, stats);
}

/* The second pass settles the heap, and the third is timed. */
static ebb_status play_warm(player *on, outcome *got) {
    ebb_stats before = {0}, after = {0};
    ebb_status status = replay_calls(on, &got->warm_ns);
    if (status == EBB_OK)
        status = get_stats(&before);
    if (status == EBB_OK)
        status = replay_calls(on, &got->warm_ns);
    if (status == EBB_OK)
        status = get_stats(&after);
    got->warm_remaps = after.remaps - before.remaps;
    got->warm_remap_ns = after.remap_ns - before.remap_ns;
    return status;
}

static ebb_status play(const request *asked, const script *trace, outcome *got) {
    player on;
    ebb_status status = replay_open(trace, &on);
    if (status == EBB_OK && asked->predict)
        status = replay_timed(&on, asked->slower, &got->predicted);
    else if (status == EBB_OK)
        status = asked->verify ? replay_verified(&on, &got->words) : replay_calls(&on, &got->warm_ns);
    if (status == EBB_OK)
        status = get_stats(&got->first);
    if (status == EBB_OK && !asked->predict)
        status = play_warm(&on, got);
    replay_close(&on);
    return status;
}

static void print_json(const request *asked, const script *trace, const outcome *got) {
    const ebb_stats *stats = &got->first;
    const struct {
        const char *name;
        uint64_t value;
        bool shown;
    } figures[] = {
        {"calls", trace->calls, true},
        {"budget_bytes", stats->budget_bytes, true},
        {"page_bytes", stats->page_bytes, true},
        {"peak_live_bytes", stats->live_bytes[EBB_SIZES_ALL].peak, true},
        {"peak_reserved_bytes", stats->device_frame_bytes.peak, true},
        {"peak_host_bytes", stats->host_frame_bytes.peak, true},
        {"peak_disk_bytes", stats->disk_bytes.peak, true},
        {"bytes_to_host", stats->bytes_to_host, true},
        {"bytes_to_device", stats->bytes_to_device, true},
        {"bytes_to_disk", stats->bytes_to_disk, true},
        {"bytes_from_disk", stats->bytes_from_disk, true},
        {"in_place_bytes", stats->in_place_bytes, true},
        {"bytes_packed", stats->bytes_packed, true},
        {"stall_ns", stats->stall_ns, true},
        {"verified_words", got->words, asked->verify},
        {"warm_remaps", got->warm_remaps, !asked->predict},
        {"warm_remap_ns", got->warm_remap_ns, !asked->predict},
        {"steps", got->predicted.steps, asked->predict},
        {"predicted_ns", got->predicted.whole.ns, asked->predict},
        {"predicted_step_ns", got->predicted.step.ns, asked->predict},
        {"step_bytes_to_host", got->predicted.step.bytes_to_host, asked->predict},
        {"step_bytes_to_device", got->predicted.step.bytes_to_device, asked->predict},
        {"step_bytes_to_disk", got->predicted.step.bytes_to_disk, asked->predict},
        {"step_bytes_from_disk", got->predicted.step.bytes_from_disk, asked->predict},
        {"step_in_place_bytes", got->predicted.step.in_place_bytes, asked->predict},
        {"step_bytes_unpacked", got->predicted.step.bytes_unpacked, asked->predict},
        {"step_lost_ns", got->predicted.step.lost_ns, asked->predict},
        {"step_remaps", got->predicted.step.remaps, asked->predict},
        {"optimal_step_bytes_to_device", got->predicted.optimal_step_bytes, asked->predict},
        {"recorded_ns", got->predicted.whole.recorded_ns, asked->predict},
        {"recorded_step_ns", got->predicted.step.recorded_ns, asked->predict},
    };
    printf("{\"driver\": \"%s\"", ebb_is_simulated() ? "simulator" : "cuda");
    for (size_t i = 0; i < sizeof figures / sizeof *figures; i++)
        if (figures[i].shown)
            printf(", \"%s\": %" PRIu64, figures[i].name, figures[i].value);
    if (!asked->predict)
        printf(", \"ns_per_call\": %.1f", (double)got->warm_ns / (double)trace->calls);
    puts("}");
}

static void print_text(const request *asked, const script *trace, const outcome *got) {
    const ebb_stats *stats = &got->first;
    printf("%s: %zu calls on the %s\n", asked->path, trace->calls, ebb_is_simulated() ? "simulator" : "GPU");
    printf("  budget           %s, in pages of %s\n", format_size(stats->budget_bytes).text,
           format_size(stats->page_bytes).text);
    printf("  peak live        %s\n", format_size(stats->live_bytes[EBB_SIZES_ALL].peak).text);
    printf("  peak on device   %s\n", format_size(stats->device_frame_bytes.peak).text);
    printf("  peak on host     %s\n", format_size(stats->host_frame_bytes.peak).text);
    printf("  moved            %s to the host, %s to the device\n", format_size(stats->bytes_to_host).text,
           format_size(stats->bytes_to_device).text);
    if (stats->bytes_packed)
        printf("  packed           %s, and %s unpacked\n", format_size(stats->bytes_packed).text,
               format_size(stats->bytes_unpacked).text);
    if (stats->disk_bytes.peak)
        printf("  disk             %s written and %s read, in a file of up to %s\n",
               format_size(stats->bytes_to_disk).text, format_size(stats->bytes_from_disk).text,
               format_size(stats->disk_bytes.peak).text);
    if (asked->predict)
        printf("  predicted time   %.3f s (recorded: %.3f s)\n", (double)got->predicted.whole.ns / 1e9,
               (double)got->predicted.whole.recorded_ns / 1e9);
    else
        printf("  warm call        %.0f ns, with %" PRIu64 " remaps taking %.1f ms in all\n",
               (double)got->warm_ns / (double)trace->calls, got->warm_remaps,
               (double)got->warm_remap_ns / 1e6);
    if (asked->verify)
        printf("  verified         %" PRIu32 " blocks, %" PRIu64 " words: all intact\n", trace->blocks,
               got->words);
}

int main(int argc, char **argv) {
    request asked = parse_arguments(argc, argv);
    script trace;
    outcome got = {0};
    ebb_status status = script_read(asked.path, &trace);
    if (status == EBB_OK && asked.whole_steps)
        script_join_micro_batches(&trace);
    if (status == EBB_OK && trace.cut_off)
        fprintf(stderr, "ebb-replay: %s is cut off; replaying the part that is there\n", asked.path);
    if (status == EBB_OK && asked.predict && trace.uses == 0)
        status = fail(EBB_ERROR_INVALID_ARGUMENT,
                      "%s has no uses to time; record one with `ebbtide run --trace`", asked.path);
    if (status == EBB_OK)
        status = start_library(&asked);
    if (status == EBB_OK)
        status = play(&asked, &trace, &got);
    if (status == EBB_OK)
        (asked.json ? print_json : print_text)(&asked, &trace, &got);
    if (status == EBB_OK && fflush(stdout) != 0)
        status = fail(EBB_ERROR_IO, "cannot write the result");
    if (status != EBB_OK)
        fprintf(stderr, "ebb-replay: %s (%s)\n", ebb_last_error(), ebb_status_name(status));
    ebb_shutdown();
    sim_stop();
    script_free(&trace);
    if (status == EBB_ERROR_OUT_OF_MEMORY)
        return EXIT_DOES_NOT_FIT;
    return status == EBB_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
