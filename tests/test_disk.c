/* When a job takes to the disk, and what all other calls make of pages there. tests/faults_disk.c has a disk
 * that fails, and tests/policy/disk.c the speed. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "device/library.h"
#include "disk/staging.h"
#include "ebbtide/takeover.h"
#include "tests/packing_job.h"
#include "tests/sim_controls.h"
#include "tests/stderr.h"
#include "tests/suites.h"

/* In pages. */
enum { CARD = 16, HOST = 16, IN_MEMORY = CARD + HOST - SWAP_FRAMES, WEIGHTS = 64, DISK = 256 };

static char directory[PATH_MAX];

static void configure(void) {
    job_configure(true, CARD, HOST);
    job_configure_disk(DISK);
}

static void start_on_disk(void) {
    configure();
    job_start();
    add_weights(WEIGHTS);
}

/* That needs the host's budget to be `auto` too. The next function then makes it small. */
static void configure_auto(void) {
    job_configure(true, CARD, 0);
    OK(ebb_configure("host_budget", "auto"));
    OK(ebb_configure("ranks", "4096"));
    OK(ebb_configure("disk_dir", TEST_DISK_DIR));
}

static void start_with_small_host(void) {
    job_start();
    device *dev = started_device(0);
    device_lock(dev);
    dev->space.host_budget->limit_bytes = dev->budget.host_bytes = HOST * TINY_PAGE;
    device_unlock(dev);
}

/* The descriptor of the process's file for pages, or -1. */
static int find_file(void) {
    for (int fd = 0; fd < 256; fd++) {
        int flags = fcntl(fd, F_GETFL);
        if (flags >= 0 && flags & O_DIRECT)
            return fd;
    }
    return -1;
}

static void make_directory(void) {
    ck_assert_ptr_nonnull(mkdtemp(strcpy(directory, TEST_DISK_DIR "/ebbtide-test-XXXXXX")));
}

static void stop(void) {
    machine_stop();
    ck_assert_int_eq(find_file(), -1);
    ck_assert(!directory[0] || !rmdir(directory)); /* it is empty */
}

#define SAYS(words)                                                                                          \
    REQUIRE(strstr(ebb_last_error(), words), "\"%s\" does not say \"%s\"", ebb_last_error(), words)

/* ---- When it is used ---- */

START_TEST(a_job_that_fits_the_card_and_the_host_never_touches_it) {
    configure();
    job_start();
    add_weights(IN_MEMORY);
    read_weights(8);
    OK(read_weights_openly());
    ck_assert_uint_eq(stats_of(0).disk_bytes.peak, 0);
    ck_assert_int_eq(find_file(), -1);
}

START_TEST(weights_are_written_packed_and_once) {
    static const char *const switches[] = {"packing", "prefetch", "check"};
    configure();
    if (_i < 3)
        OK(ebb_configure(switches[_i], _i < 2 ? "off" : "on"));
    job_start();
    add_weights(WEIGHTS);
    read_weights(12);
    ebb_stats before = stats_of(0);
    read_weights(4);
    ebb_stats after = stats_of(0);
    ck_assert_uint_eq(after.bytes_to_disk, before.bytes_to_disk);
    ck_assert_uint_le(after.bytes_to_disk, WEIGHTS * TINY_PAGE * 3 / 4);
    ck_assert_uint_ge(after.bytes_from_disk - before.bytes_from_disk, 4 * TINY_PAGE * (WEIGHTS / 4));
    ck_assert_uint_le(sim_count().peak_host_bytes, HOST * TINY_PAGE);
    ck_assert_uint_eq(after.total_mem[EBB_CPU] + after.total_mem[EBB_CUDA], WEIGHTS * TINY_PAGE);
}

START_TEST(pages_that_change_stay_in_memory) {
    start_on_disk();
    uint64_t written_bytes = 0;
    for (size_t round = 1; round <= 16; round++) {
        written_bytes = round <= 12 ? stats_of(0).bytes_to_disk : written_bytes;
        for (size_t i = 0; i < WEIGHTS; i++)
            OK(i % 6 ? run_sweep(weights[i], EBB_USE_COMPLETE) : rewrite_weight(i, packing_tag(round + i)));
    }
    ck_assert_uint_eq(stats_of(0).bytes_to_disk, written_bytes);
}

START_TEST(a_stated_budget_allows_rewriting_and_is_kept) {
    job_configure(true, CARD, HOST);
    job_configure_disk(40);
    job_start();
    while (add_weight(random_tag()) == EBB_OK)
        continue;
    SAYS("--disk-budget allows it 640.00 KiB");
    ck_assert_uint_gt(weight_count, IN_MEMORY + 20);
    for (size_t round = 0; round < 12; round++)
        for (size_t i = 0; i < weight_count; i++)
            OK(rewrite_weight(i, (round + i) % 2 ? packing_tag(round + i) : random_tag()));
    read_weights(1);
    ck_assert_uint_le(stats_of(0).disk_bytes.peak, 40 * TINY_PAGE);
}

START_TEST(these_keep_a_job_off_it) {
    (_i == 1 ? configure_auto : configure)();
    OK(ebb_configure("ranks", "1"));
    if (_i < 3)
        OK(ebb_configure((const char *[]){"disk_budget", "host_budget", "moves"}[_i],
                         (const char *[]){"0", "256KiB", "off"}[_i]));
    job_start();
    void *pointer = NULL;
    if (_i == 3)
        ebb_no_paging_begin();
    if (_i == 4)
        OK(ebb_alloc(1, 1, NULL, &pointer));
    if (_i == 5)
        ebb_note_foreign_kernel();
    while (add_weight(packing_tag(weight_count)) == EBB_OK)
        ck_assert_uint_le(weight_count, CARD + HOST);
    ck_assert_int_eq(find_file(), -1);
}

START_TEST(a_block_must_fit_the_memory) {
    start_on_disk();
    void *pointer = NULL;
    uint64_t written_bytes = stats_of(0).bytes_to_disk;
    EXPECT(ebb_alloc(0, (CARD + HOST + 2) * TINY_PAGE, NULL, &pointer), EBB_ERROR_OUT_OF_MEMORY);
    ck_assert_uint_le(stats_of(0).bytes_to_disk, written_bytes + 4 * TINY_PAGE);
    sweep large = {.bytes = (CARD + HOST / 2) * TINY_PAGE, .tag = packing_tag(1), .writes = true};
    OK(ebb_alloc(0, large.bytes, NULL, (void **)&large.block));
    OK(run_sweep(large, EBB_USE_COMPLETE));
    read_weights(2);
    large.writes = false;
    OK(run_sweep(large, EBB_USE_COMPLETE));
}

START_TEST(a_launch_must_fit_the_memory) {
    start_on_disk();
    ebb_range all[WEIGHTS];
    for (size_t i = 0; i < WEIGHTS; i++)
        all[i] = (ebb_range){weights[i].block, TINY_PAGE};
    ebb_use_desc desc = {
        .struct_bytes = sizeof desc, .flags = EBB_USE_COMPLETE, .ranges = all, .range_count = WEIGHTS};
    ebb_use *use = NULL;
    EXPECT(ebb_use_begin(&desc, &use), EBB_ERROR_OUT_OF_MEMORY);
    SAYS("all that a launch uses must fit");
    read_weights(1);
    desc.range_count = IN_MEMORY - 4;
    OK(ebb_use_begin(&desc, &use));
    for (size_t i = 0; i < desc.range_count; i++)
        queue_sweep(weights[i], NULL);
    ebb_use_end(use);
}

START_TEST(pages_come_back_to_memory_that_has_come_free) {
    start_on_disk();
    free_weights_down_to(IN_MEMORY - 9);
    add_weights(1); /* its use ends the quarantine */
    read_weights(80);
    ck_assert_uint_lt(stats_of(0).disk_raw_bytes, CARD * TINY_PAGE);
    uint64_t read_bytes = stats_of(0).bytes_from_disk;
    read_weights(4);
    ck_assert_uint_eq(stats_of(0).bytes_from_disk, read_bytes);
}

/* The weights that come back to memory between two peaks keep their copies. */
START_TEST(a_peak_that_comes_back_writes_no_weight_again) {
    configure();
    OK(ebb_configure("packing", _i ? "on" : "off"));
    job_start();
    add_weights(WEIGHTS);
    for (size_t round = 0; round < 24; round++) {
        sweep peak = {.bytes = CARD / 2 * TINY_PAGE, .tag = packing_tag(round), .writes = true};
        OK(ebb_alloc(0, peak.bytes, NULL, (void **)&peak.block));
        OK(run_sweep(peak, EBB_USE_COMPLETE));
        OK(ebb_free(peak.block));
        OK(ebb_trim(0));
        read_weights(8);
    }
    ck_assert_uint_le(stats_of(0).bytes_to_disk, WEIGHTS * TINY_PAGE * 3 / 4);
}

START_TEST(a_page_that_changes_on_the_host_loses_its_copy) {
    configure();
    OK(ebb_configure("packing", "off"));
    job_start();
    add_weights(WEIGHTS);
    free_weights_down_to(IN_MEMORY - 6);
    add_weights(1); /* its use ends the quarantine */
    read_weights(3);
    for (size_t i = 0; i < weight_count; i++) { /* more than the card holds */
        OK(ebb_pin(weights[i].block));
        OK(rewrite_weight(i, packing_tag(WEIGHTS + i)));
    }
    for (size_t i = 0; i < weight_count; i++)
        OK(ebb_unpin(weights[i].block));
    add_weights(2 * HOST); /* these send them back */
    read_weights(1);
}

START_TEST(a_page_that_changes_on_the_device_loses_its_copy_even_if_checksums_fail) {
    configure();
    OK(ebb_configure("packing", _i ? "on" : "off"));
    job_start();
    for (size_t round = 1; round <= 4; round++) {
        add_weights(WEIGHTS - weight_count); /* these send the others back */
        read_weights(1);
        free_weights_down_to(IN_MEMORY + 4);
        add_weights(1); /* its use ends the quarantine */
        read_weights(3);
        for (size_t i = 0; i < weight_count; i++) {
            sim_fail_call("digest_enqueue", (round + i) % 3, DRV_INVALID);
            OK(i % 4 ? run_sweep(weights[i], EBB_USE_COMPLETE)
                     : rewrite_weight(i, packing_tag(round * WEIGHTS + i)));
        }
        sim_fail_call(NULL, 0, DRV_OK);
    }
    add_weights(WEIGHTS - weight_count);
    read_weights(1);
    ck_assert_uint_gt(sim_count().injected_failures, 0);
}

/* ---- Budgets that fall ---- */

static void read_for_seconds(int seconds) {
    for (int i = 0; i < 3 * seconds; i++) {
        drv->swap_clock(drv->now_ns() + SECOND / 3);
        let_pager_rest();
        read_weights(1);
    }
}

enum { FALLEN = 4 };
typedef enum fall { OF_THE_HOST, OF_THE_DEVICE, FOR_A_WHILE, FALLS } fall;

static void lower_a_budget(fall which) {
    if (which == OF_THE_HOST)
        job_set_host_budget(FALLEN);
    else if (which == OF_THE_DEVICE)
        OK(ebb_set_budget(0, FALLEN * TINY_PAGE));
    else
        OK(ebb_make_room(0, sim_count().device_bytes[0] - FALLEN * TINY_PAGE, NULL));
}

static size_t bytes_under(fall which) {
    return which == OF_THE_HOST ? sim_count().host_bytes : sim_count().device_bytes[0];
}

START_TEST(it_takes_what_a_falling_budget_gives_up) {
    start_on_disk();
    read_weights(8);
    lower_a_budget(_i);
    read_for_seconds(_i == OF_THE_HOST ? 3 : 0);
    ck_assert_uint_le(bytes_under(_i), FALLEN * TINY_PAGE);
    read_weights(2);
}

START_TEST(a_job_that_has_filled_it_outlasts_a_falling_budget) {
    job_configure(true, CARD, HOST);
    job_configure_disk(40);
    OK(ebb_configure("packing", _i / FALLS ? "on" : "off"));
    job_start();
    while (add_weight(packing_tag(weight_count)) == EBB_OK)
        continue;
    read_weights(8);
    lower_a_budget(_i % FALLS);
    read_for_seconds(3);
    free_weights_down_to(IN_MEMORY);
    OK(ebb_trim(0));
    read_for_seconds(3);
    if (_i % FALLS != FOR_A_WHILE)
        ck_assert_uint_le(bytes_under(_i % FALLS), FALLEN * TINY_PAGE);
}

START_TEST(it_outlasts_a_host_with_nothing_to_give) {
    start_on_disk();
    read_weights(8);
    job_set_host_budget(_i);
    read_for_seconds(3);
    for (int i = 0; i < 8; i++) {
        uint64_t read_bytes = stats_of(0).bytes_from_disk;
        add_weights(1);
        ck_assert_uint_le(stats_of(0).bytes_from_disk - read_bytes, CARD * TINY_PAGE);
        read_weights(3);
    }
    job_set_host_budget(HOST);
    read_for_seconds(1);
}

/* No use ends the quarantine here. */
START_TEST(freed_blocks_do_not_fill_it) {
    job_configure(true, CARD, HOST);
    job_configure_disk(_i ? DISK : 56);
    job_start();
    add_weights(WEIGHTS);
    for (size_t i = 1; i <= 64; i++) {
        void *pointer = NULL;
        OK(ebb_alloc(0, (1 + i % 4) * TINY_PAGE - 128 * i, NULL, &pointer));
        OK(ebb_free(pointer));
    }
    ck_assert_uint_le(stats_of(0).disk_bytes.peak, 2 * TINY_PAGE * WEIGHTS);
    read_weights(1);
}

/* ---- Wear ---- */

START_TEST(auto_takes_weights_that_are_set_up_in_two_passes) {
    configure_auto();
    start_with_small_host();
    add_weights(3 * WEIGHTS);
    for (size_t i = 0; i < 2 * weight_count; i++)
        OK(rewrite_weight(i % weight_count, packing_tag(i + 1)));
    for (int round = 0; round < 8; round++) {
        read_weights(1);
        add_weights(1);
    }
}

START_TEST(auto_takes_a_host_budget_that_rises_and_falls) {
    configure_auto();
    start_with_small_host();
    add_weights(WEIGHTS);
    uint64_t written_bytes = 0;
    for (int i = 0; i < 60; i++) {
        written_bytes = i <= 30 ? stats_of(0).bytes_to_disk : written_bytes;
        job_set_host_budget(i % 2 ? HOST : HOST + 12);
        read_for_seconds(1);
    }
    ck_assert_uint_le(stats_of(0).bytes_to_disk - written_bytes, 24 * TINY_PAGE);
}

START_TEST(auto_refuses_a_job_that_rewrites_and_loses_nothing) {
    configure_auto();
    start_with_small_host();
    add_weights(WEIGHTS);
    ebb_status status = EBB_OK;
    for (size_t i = 0; !status; i++) {
        ck_assert_uint_lt(i, (size_t)(_i ? 16 : 8) * WEIGHTS);
        status = rewrite_weight(i % WEIGHTS, packing_tag(i));
        void *temporary = NULL;
        if (!_i && !status && !(status = ebb_alloc(0, 2 * TINY_PAGE, NULL, &temporary)))
            OK(ebb_free(temporary));
    }
    ck_assert_int_eq(status, EBB_ERROR_OUT_OF_MEMORY);
    SAYS("needs an explicit --disk-budget");
    ck_assert_int_eq(strstr(ebb_last_error(), "Tried to allocate") != NULL, !_i);
    for (size_t i = 0; i < WEIGHTS; i++) /* copies, as for a checkpoint */
        OK(run_sweep(weights[i], EBB_USE_ONCE));
    free_weights_down_to(0);
    OK(ebb_trim(0));
    add_weights(WEIGHTS);
    read_weights(2);
}

/* ---- Open launches ---- */

START_TEST(an_open_launch_is_refused_until_the_job_fits_the_memory) {
    start_on_disk();
    read_weights(_i * 8);
    EXPECT(read_weights_openly(), EBB_ERROR_OUT_OF_MEMORY);
    SAYS("hides_its_pointers was not run");
    SAYS("--closed-kernels or ebbtide.reaches");
    EXPECT(run_sweep(weights[0], EBB_USE_ONCE | EBB_USE_MAY_BLOCK), EBB_ERROR_OUT_OF_MEMORY);
    add_weights(4);
    read_weights(1);
    free_weights_down_to(IN_MEMORY - 2);
    OK(read_weights_openly());
    ck_assert_uint_eq(stats_of(0).disk_bytes.current, 0);
}

START_TEST(a_job_that_has_had_an_open_launch_does_not_grow_onto_it) {
    configure();
    job_start();
    add_weights(IN_MEMORY);
    read_weights(1);
    OK(read_weights_openly());
    EXPECT(add_weight(0), EBB_ERROR_OUT_OF_MEMORY);
    SAYS("hides_its_pointers has needed all pages in memory");
    OK(read_weights_openly());
    ck_assert_int_eq(find_file(), -1);
}

START_TEST(moves_cannot_be_stopped_while_it_is_needed) {
    start_on_disk();
    EXPECT(ebb_try_stop_moves("a test"), EBB_ERROR_OUT_OF_MEMORY);
    add_weights(4);
    read_weights(1);
    free_weights_down_to(IN_MEMORY - 2);
    OK(ebb_trim(0));
    OK(ebb_try_stop_moves("a test"));
    for (size_t i = 0; i < weight_count; i++)
        queue_sweep(weights[i], NULL);
}

/* ---- Other calls ---- */

START_TEST(a_sleeping_job_leaves_the_card_for_it) {
    start_on_disk();
    read_weights(8);
    OK(ebb_sleep(0, NULL, true));
    ck_assert_uint_eq(stats_of(0).device_frame_bytes.current, 0);
    OK(ebb_wake(0, NULL));
    read_weights(1);
}

START_TEST(a_job_goes_on_beside_a_capture) {
    start_on_disk();
    read_weights(_i * 8);
    uint64_t began_ns = drv->now_ns();
    OK(ebb_capture_begin(0));
    read_weights(1);
    add_weights(24);
    read_weights(1);
    OK(ebb_capture_end(0));
    ck_assert_uint_lt(drv->now_ns() - began_ns, 2 * SECOND);
}

/* The second device takes each host frame that the first one frees. */
START_TEST(a_job_that_has_filled_it_outlasts_a_second_device) {
    job_configure(true, CARD, HOST);
    job_configure_disk(_i % 2 ? 40 : DISK);
    job_start();
    while (weight_count < WEIGHTS && add_weight(packing_tag(weight_count)) == EBB_OK)
        continue;
    read_weights(8);
    if (_i / 2)
        OK(ebb_enable_peer_access(0, 1));
    for (int i = 0; i < CARD + 2 * HOST; i++) {
        void *pointer = NULL;
        ebb_status status = ebb_alloc(1, TINY_PAGE, NULL, &pointer);
        ck_assert(!status || (i >= CARD && status == EBB_ERROR_OUT_OF_MEMORY));
        let_pager_rest();
    }
    read_for_seconds(1);
}

START_TEST(pages_there_outlast_the_primary_context) {
    start_on_disk();
    read_weights(8);
    OK(ebb_primary_release(0));
    ck_assert_uint_eq(sim_count().streams + sim_count().events + sim_count().digests, 0);
    if (_i)
        free_weights_down_to(2);
    read_weights(2);
}

START_TEST(a_trim_gives_the_file_and_its_buffers_back) {
    start_on_disk();
    OK(ebb_trim(0));
    read_weights(1);
    free_weights_down_to(0);
    OK(ebb_trim(0));
    ck_assert_int_eq(find_file(), -1);
    ck_assert_uint_eq(stats_of(0).pinned_host_bytes + stats_of(0).disk_bytes.current, 0);
    add_weights(WEIGHTS);
    read_weights(1);
}

START_TEST(the_job_says_once_where_it_pages_and_sums_it_up) {
    catch_stderr();
    configure();
    OK(ebb_configure("quiet", "off"));
    job_start();
    add_weights(WEIGHTS);
    read_weights(1);
    SAID("paging to the disk, in a file without a name in " TEST_DISK_DIR);
    ck_assert_ptr_null(strstr(strstr(caught_stderr(), "paging to the disk") + 1, "paging to the disk"));
    let_pager_rest();
    ebb_say_summary();
    char line[128];
    ebb_stats stats = stats_of(0);
    snprintf(line, sizeof line, "wrote %s to the disk and read %s", format_size(stats.bytes_to_disk).text,
             format_size(stats.bytes_from_disk).text);
    SAID(line);
}

START_TEST(only_a_stated_budget_counts_as_memory) {
    (_i ? configure : configure_auto)();
    OK(ebb_configure("count_host", "on"));
    start_with_small_host();
    size_t free_bytes = 0, total_bytes = 0;
    OK(ebb_memory_info(0, &free_bytes, &total_bytes));
    ck_assert_uint_eq(free_bytes > (CARD + HOST) * TINY_PAGE, _i);
}

/* A page may have copies in three places, and a packed one still needs its raw room. */
START_TEST(the_free_memory_counts_each_page_once) {
    configure();
    OK(ebb_configure("count_host", "on"));
    OK(ebb_configure("packing", _i ? "on" : "off"));
    job_start();
    add_weights(WEIGHTS);
    for (size_t count = WEIGHTS; count > IN_MEMORY; count -= CARD) {
        free_weights_down_to(count - 1);
        add_weights(1); /* its use ends the quarantine */
        read_weights(8);
        let_pager_rest();
        size_t free_bytes = 0, total_bytes = 0;
        OK(ebb_memory_info(0, &free_bytes, &total_bytes));
        ck_assert_uint_ge(total_bytes - free_bytes, count * TINY_PAGE);
        ck_assert_uint_le(total_bytes - free_bytes, (count + SWAP_FRAMES) * TINY_PAGE);
    }
}

/* ---- The file ---- */

static bool has_no_file(void) {
    return find_file() < 0;
}

START_TEST(the_file_has_no_name_is_private_and_stays_with_its_process) {
    make_directory();
    configure();
    OK(ebb_configure("disk_dir", directory));
    job_start();
    add_weights(WEIGHTS);
    struct stat about;
    ck_assert_int_eq(fstat(find_file(), &about), 0);
    ck_assert_uint_eq(about.st_nlink, 0);
    ck_assert_uint_eq(about.st_mode & ALLPERMS, 0600);
    ck_assert_uint_eq(about.st_size, stats_of(0).disk_bytes.current);
    ck_assert(fcntl(find_file(), F_GETFD) & FD_CLOEXEC);
    ck_assert(holds_in_a_child(has_no_file));
    read_weights(1);
}

START_TEST(a_limit_on_the_size_of_files_is_an_error_and_no_signal) {
    configure();
    job_start();
    struct rlimit before;
    ck_assert(!getrlimit(RLIMIT_FSIZE, &before) &&
              !setrlimit(RLIMIT_FSIZE, &(struct rlimit){30 * TINY_PAGE, before.rlim_max}));
    while (add_weight(packing_tag(weight_count)) == EBB_OK)
        continue;
    ck_assert(!setrlimit(RLIMIT_FSIZE, &before));
    SAYS("file system at " TEST_DISK_DIR " has 480.00 KiB for it");
    ck_assert_uint_gt(weight_count, IN_MEMORY + 10);
    read_weights(2);
}

START_TEST(a_tmpfs_is_refused_with_the_reason) {
    configure();
    OK(ebb_configure("disk_dir", "/dev/shm/not/made/yet"));
    EXPECT(ebb_init(), EBB_ERROR_INVALID_SETTING);
    SAYS("disk_dir: /dev/shm/not/made/yet is on a tmpfs, which keeps its files in the host's memory");
    OK(ebb_configure("disk_dir", "/etc/passwd"));
    EXPECT(ebb_init(), EBB_ERROR_INVALID_SETTING);
    SAYS("Not a directory");
    OK(ebb_configure("disk_budget", "0"));
    OK(ebb_init());
}

START_TEST(the_usual_directory_is_the_users_cache_if_that_is_on_a_local_disk) {
    disk_place place;
    setenv("HOME", TEST_DISK_DIR "/someone", 1);
    setenv("XDG_CACHE_HOME", "relative", 1);
    OK(place_find("", &place));
    ck_assert_str_eq(place.directory, TEST_DISK_DIR "/someone/.cache/ebbtide/disk");
    setenv("XDG_CACHE_HOME", "/dev/shm", 1);
    EXPECT(place_find("", &place), EBB_ERROR_INVALID_SETTING);
    setenv("XDG_CACHE_HOME", "/proc", 1);
    EXPECT(place_find("", &place), EBB_ERROR_INVALID_SETTING);
    SAYS("not known to be on a local disk");
    OK(place_find("/proc", &place));
}

/* The free space varies meanwhile, so the other jobs claim large parts of it. */
START_TEST(jobs_take_half_of_the_free_space_together) {
    make_directory();
    page_file files[3] = {0};
    for (int i = 0; i < 3; i++) {
        OK(place_find(directory, &files[i].place));
        OK(file_open(&files[i]));
    }
    uint64_t free_bytes = file_most_bytes(files, false),
             part_bytes = round_up(free_bytes / 8, FILE_ALIGNMENT);
    ck_assert_double_eq_tol((double)file_most_bytes(files, true), free_bytes / 2.0, free_bytes / 64.0);
    for (int i = 1; i < 3; i++) /* this sets nothing aside */
        ck_assert_int_eq(file_resize(&files[i], files[i].bytes = i * part_bytes), 0);
    ck_assert_double_eq_tol((double)file_most_bytes(files, true), free_bytes * 5 / 16.0, free_bytes / 64.0);
    file_close(&files[2]);
    ck_assert_double_eq_tol((double)file_most_bytes(files, true), free_bytes * 7 / 16.0, free_bytes / 64.0);
    file_close(&files[1]);
    file_close(&files[0]);
    ck_assert_int_eq(rmdir(directory), 0);
}

enum { BUFFERS = 3, BUFFER_BYTES = 3 * STAGING_PART_BYTES };

typedef struct carriers {
    staging_queue queue;
    staging each[BUFFERS];
    transfer written[BUFFERS];
    int fd;
} carriers;

static unsigned char byte_for(size_t buffer, size_t at) {
    return (unsigned char)((at + buffer) * UINT64_C(0x9e3779b97f4a7c15) >> 56);
}

/* The transfers have three whole parts, two and a short rest, and one with a rest too small for a part. */
static void write_in_parts(carriers *c) {
    const size_t bytes[BUFFERS] = {BUFFER_BYTES, STAGING_PART_BYTES / 2 * 5 + 8, STAGING_PART_BYTES + 8};
    c->fd = mkstemp(strcpy(directory, TEST_DISK_DIR "/ebbtide-test-XXXXXX"));
    ck_assert(c->fd >= 0 && !unlink(directory));
    staging_queue_init(&c->queue);
    for (size_t i = 0; i < BUFFERS; i++) {
        OK(staging_init(&c->each[i], &c->queue, BUFFER_BYTES));
        for (size_t at = 0; at < bytes[i]; at++)
            ((unsigned char *)c->each[i].memory)[at] = byte_for(i, at);
    }
    for (size_t i = 0; i < BUFFERS; i++)
        staging_begin(&c->each[i],
                      (transfer){.fd = c->fd, .writes = true, .offset = i * BUFFER_BYTES, .bytes = bytes[i]});
    for (size_t i = 0; i < BUFFERS; i++) {
        staging_await(&c->each[i]);
        c->written[i] = c->each[i].transfer;
        c->written[i].writes = false;
        ck_assert_int_eq(c->written[i].error, 0);
        memset(c->each[i].memory, 0, BUFFER_BYTES);
    }
}

/* Only the first transfer may fail. Its buffer's thread ends while the others may still need it. */
static void read_in_parts(carriers *c, int first_error) {
    for (size_t i = 0; i < BUFFERS; i++)
        staging_begin(&c->each[i], c->written[i]);
    for (size_t i = 0; i < BUFFERS; i++) {
        staging *s = &c->each[i];
        staging_await(s);
        ck_assert_int_eq(s->transfer.error, i ? 0 : first_error);
        for (size_t at = 0; at < s->transfer.bytes && !s->transfer.error; at++)
            REQUIRE(((unsigned char *)s->memory)[at] == byte_for(i, at), "byte %zu of buffer %zu", at, i);
        staging_destroy(s);
    }
    staging_queue_destroy(&c->queue);
    close(c->fd);
}

START_TEST(threads_share_the_parts_of_transfers) {
    carriers c;
    write_in_parts(&c);
    read_in_parts(&c, 0);
}

START_TEST(a_wrong_byte_in_any_part_is_an_error) {
    carriers c;
    write_in_parts(&c);
    size_t at = (size_t)(_i / 2) * STAGING_PART_BYTES + (_i % 2 ? STAGING_PART_BYTES - 1 : 0);
    ck_assert_int_eq(pwrite(c.fd, &(unsigned char){byte_for(0, at) ^ 1}, 1, (off_t)at), 1);
    read_in_parts(&c, EBADMSG);
}

START_TEST(parts_that_have_changed_places_are_an_error) {
    static char two[2][STAGING_PART_BYTES];
    carriers c;
    write_in_parts(&c);
    ck_assert_int_eq(pread(c.fd, two, sizeof two, 0), sizeof two);
    for (off_t i = 0; i < 2; i++)
        ck_assert_int_eq(pwrite(c.fd, two[1 - i], STAGING_PART_BYTES, i * STAGING_PART_BYTES),
                         STAGING_PART_BYTES);
    read_in_parts(&c, EBADMSG);
}

START_TEST(a_transfer_fails_if_one_of_its_parts_does) {
    carriers c;
    write_in_parts(&c);
    c.written[0].offset =
        c.written[BUFFERS - 1].offset; /* so its first part is the last whole one in the file */
    read_in_parts(&c, EIO);
}

void add_disk_tests(Suite *suite) {
    TCase *tests = add_lockstep_case(suite, "disk");
    tcase_add_checked_fixture(tests, NULL, stop);
    tcase_add_test(tests, a_job_that_fits_the_card_and_the_host_never_touches_it);
    tcase_add_loop_test(tests, weights_are_written_packed_and_once, 0, 4);
    tcase_add_test(tests, pages_that_change_stay_in_memory);
    tcase_add_test(tests, a_stated_budget_allows_rewriting_and_is_kept);
    tcase_add_loop_test(tests, these_keep_a_job_off_it, 0, 6);
    tcase_add_test(tests, a_block_must_fit_the_memory);
    tcase_add_test(tests, a_launch_must_fit_the_memory);
    tcase_add_test(tests, pages_come_back_to_memory_that_has_come_free);
    tcase_add_loop_test(tests, a_peak_that_comes_back_writes_no_weight_again, 0, 2);
    tcase_add_test(tests, a_page_that_changes_on_the_host_loses_its_copy);
    tcase_add_loop_test(tests, a_page_that_changes_on_the_device_loses_its_copy_even_if_checksums_fail, 0, 2);
    tcase_add_loop_test(tests, it_takes_what_a_falling_budget_gives_up, 0, FALLS);
    tcase_add_loop_test(tests, a_job_that_has_filled_it_outlasts_a_falling_budget, 0, 2 * FALLS);
    tcase_add_loop_test(tests, it_outlasts_a_host_with_nothing_to_give, 0, 4);
    tcase_add_loop_test(tests, freed_blocks_do_not_fill_it, 0, 2);
    tcase_add_test(tests, auto_takes_weights_that_are_set_up_in_two_passes);
    tcase_add_test(tests, auto_takes_a_host_budget_that_rises_and_falls);
    tcase_add_loop_test(tests, auto_refuses_a_job_that_rewrites_and_loses_nothing, 0, 2);
    tcase_add_loop_test(tests, an_open_launch_is_refused_until_the_job_fits_the_memory, 0, 2);
    tcase_add_test(tests, a_job_that_has_had_an_open_launch_does_not_grow_onto_it);
    tcase_add_test(tests, moves_cannot_be_stopped_while_it_is_needed);
    tcase_add_test(tests, a_sleeping_job_leaves_the_card_for_it);
    tcase_add_loop_test(tests, a_job_goes_on_beside_a_capture, 0, 2);
    tcase_add_loop_test(tests, a_job_that_has_filled_it_outlasts_a_second_device, 0, 4);
    tcase_add_loop_test(tests, pages_there_outlast_the_primary_context, 0, 2);
    tcase_add_test(tests, a_trim_gives_the_file_and_its_buffers_back);
    tcase_add_test(tests, the_job_says_once_where_it_pages_and_sums_it_up);
    tcase_add_loop_test(tests, only_a_stated_budget_counts_as_memory, 0, 2);
    tcase_add_loop_test(tests, the_free_memory_counts_each_page_once, 0, 2);
    tcase_add_test(tests, the_file_has_no_name_is_private_and_stays_with_its_process);
    tcase_add_test(tests, a_limit_on_the_size_of_files_is_an_error_and_no_signal);
    tcase_add_test(tests, a_tmpfs_is_refused_with_the_reason);

    tests = add_lockstep_case(suite, "disk files");
    tcase_add_test(tests, the_usual_directory_is_the_users_cache_if_that_is_on_a_local_disk);
    tcase_add_test(tests, jobs_take_half_of_the_free_space_together);
    tcase_add_test(tests, threads_share_the_parts_of_transfers);
    tcase_add_loop_test(tests, a_wrong_byte_in_any_part_is_an_error, 0, 6);
    tcase_add_test(tests, parts_that_have_changed_places_are_an_error);
    tcase_add_test(tests, a_transfer_fails_if_one_of_its_parts_does);
}
