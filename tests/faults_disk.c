/* Fails each read and each write of a job on the disk in turn, in each way. A call gives the right bytes or
 * an error that names the file system, and only bytes that were spoilt on the disk itself stay lost. */
#include "tests/faults_disk.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>

#include "disk/file.h"
#include "tests/packing_job.h"

enum { WEIGHTS = 12 };
#define PAUSE_NS (2 * SECOND)

typedef enum call { READ, WRITE, ALLOCATE } call;
typedef enum harm { SHORT_COUNT, NO_COUNT, FAILURE, FLIPPED_BIT } harm;

/* From the call of this turn on, so many suffer. A transfer is tried twice. */
static const struct {
    call call;
    harm harm;
    unsigned times;
    ebb_status status; /* that callers may get */
} ways[] = {{READ, SHORT_COUNT, UINT_MAX, EBB_OK},
            {WRITE, SHORT_COUNT, UINT_MAX, EBB_OK},
            {READ, FAILURE, 1, EBB_OK},
            {READ, FLIPPED_BIT, 1, EBB_OK},
            {WRITE, FAILURE, 1, EBB_OK},
            {READ, NO_COUNT, 2, EBB_ERROR_IO},
            {READ, FAILURE, UINT_MAX, EBB_ERROR_IO},
            {READ, FLIPPED_BIT, 2, EBB_ERROR_CORRUPT},
            {WRITE, FLIPPED_BIT, 1, EBB_ERROR_CORRUPT},
            {WRITE, NO_COUNT, 2, EBB_ERROR_OUT_OF_MEMORY},
            {WRITE, FAILURE, UINT_MAX, EBB_ERROR_OUT_OF_MEMORY},
            {ALLOCATE, FAILURE, UINT_MAX, EBB_ERROR_OUT_OF_MEMORY}};

static int way;
static _Atomic uint64_t calls_to_go, harmed, errors;

static bool suffers(call made, int fd) {
    if (!calls_to_go || made != ways[way].call || !(fcntl(fd, F_GETFL) & O_DIRECT))
        return false;
    if (calls_to_go > 1) {
        calls_to_go--;
        return false;
    }
    calls_to_go = ++harmed < ways[way].times;
    return true;
}

/* The linker's --wrap chooses these names. */
// NOLINTBEGIN(bugprone-reserved-identifier)
ssize_t __real_pread(int fd, void *data, size_t bytes, off_t offset);
ssize_t __real_pwrite(int fd, void *data, size_t bytes, off_t offset);
int __real_fallocate(int fd, int mode, off_t offset, off_t bytes);

static ssize_t carry_badly(int fd, unsigned char *data, size_t bytes, off_t offset) {
    bool writes = ways[way].call == WRITE;
    ssize_t (*real)(int, void *, size_t, off_t) = writes ? __real_pwrite : __real_pread;
    switch (ways[way].harm) {
    case SHORT_COUNT: /* and not even of whole blocks */
        return bytes > FILE_ALIGNMENT ? real(fd, data, (size_t)2 * FILE_ALIGNMENT, offset) - 100
                                      : real(fd, data, bytes, offset);
    case NO_COUNT:
        return 0;
    case FAILURE:
        errno = writes ? ENOSPC : EIO;
        return -1;
    default:
        break;
    }
    size_t at = (size_t)offset / FILE_ALIGNMENT * 37 % 2000;
    data[at] ^= writes;
    ssize_t count = real(fd, data, bytes, offset);
    data[at] ^= 1;
    return count;
}

ssize_t __wrap_pread(int fd, void *data, size_t bytes, off_t offset) {
    return suffers(READ, fd) ? carry_badly(fd, data, bytes, offset) : __real_pread(fd, data, bytes, offset);
}

ssize_t __wrap_pwrite(int fd, void *data, size_t bytes, off_t offset) {
    return suffers(WRITE, fd) ? carry_badly(fd, data, bytes, offset) : __real_pwrite(fd, data, bytes, offset);
}

int __wrap_fallocate(int fd, int mode, off_t offset, off_t bytes) {
    if (!suffers(ALLOCATE, fd))
        return __real_fallocate(fd, mode, offset, bytes);
    errno = ENOSPC;
    return -1;
}
// NOLINTEND(bugprone-reserved-identifier)

static bool succeeds(ebb_status status) {
    REQUIRE(!status || (harmed && status == ways[way].status &&
                        strstr(ebb_last_error(), "file system at " TEST_DISK_DIR)),
            "%s: %s", ebb_status_name(status), ebb_last_error());
    errors += status != EBB_OK;
    return !status;
}

static void run_job(void) {
    for (size_t i = 0; i < WEIGHTS; i++) {
        sweep *w = &weights[weight_count];
        *w = (sweep){.bytes = TINY_PAGE};
        if (!succeeds(ebb_alloc(0, TINY_PAGE, NULL, (void **)&w->block)))
            continue;
        if (succeeds(rewrite_weight(weight_count, i % 5 ? packing_tag(i) : random_tag())))
            weight_count++;
        else
            OK(ebb_free(w->block));
    }
    for (size_t i = 0; i < 2 * weight_count; i++)
        succeeds(i % 7 ? run_sweep(weights[i % weight_count], EBB_USE_COMPLETE)
                       : rewrite_weight(i % weight_count, packing_tag(WEIGHTS + i)));
}

/* A read that failed ahead of its use may still be told of. */
static size_t count_lost_weights(void) {
    size_t lost = 0;
    for (size_t i = 0; i < weight_count; i++)
        if (!succeeds(run_sweep(weights[i], EBB_USE_COMPLETE)))
            lost += !succeeds(run_sweep(weights[i], EBB_USE_COMPLETE));
    return lost;
}

START_TEST(survives_each_failure_of_the_disk_in_turn) {
    way = _i;
    uint64_t turn = 0;
    do {
        job_configure(true, 4, 6);
        job_configure_disk(64);
        job_start();
        harmed = 0;
        calls_to_go = ++turn;
        run_job();
        calls_to_go = 0;
        drv->swap_clock(drv->now_ns() + PAUSE_NS);
        ck_assert_uint_le(count_lost_weights(), ways[way].call == WRITE && ways[way].harm == FLIPPED_BIT);
        OK(add_weight(packing_tag(0)));
        machine_stop();
    } while (harmed);
    ck_assert_uint_gt(turn, ways[way].call == ALLOCATE ? 1 : 8);
    ck_assert_int_eq(errors > 0, ways[way].status != EBB_OK);
}

/* As on a file system that copies on write, where space that was set aside may be gone. */
START_TEST(a_job_goes_on_while_the_disk_stays_full) {
    way = 10;
    ck_assert(ways[way].call == WRITE && ways[way].times == UINT_MAX);
    job_configure(true, 4 + 2 * (size_t)(_i % 3), 8);
    OK(ebb_configure("packing", "off")); /* room that packing has made may be gone when a launch needs it */
    job_configure_disk(64);
    job_start();
    calls_to_go = 1 + (uint64_t)_i / 3;
    while (succeeds(add_weight(packing_tag(weight_count))))
        continue;
    ck_assert_ptr_nonnull(strstr(ebb_last_error(), strerror(ENOSPC)));
    read_weights(3);
    machine_stop();
}

/* After a stop, the program may touch any page without a word. */
START_TEST(moves_do_not_stop_while_a_page_cannot_be_read) {
    way = 6;
    ck_assert(ways[way].call == READ && ways[way].times == UINT_MAX);
    job_configure(true, 4, 8);
    job_configure_disk(64);
    job_start();
    add_weights(2 * (size_t)WEIGHTS);
    free_weights_down_to(6);
    calls_to_go = 1;
    OK(ebb_trim(0));
    ck_assert(!succeeds(ebb_try_stop_moves("a test")));
    calls_to_go = 0;
    ck_assert_uint_eq(count_lost_weights(), 0);
    OK(ebb_move(weights[0].block, 0, EBB_CPU));
    OK(ebb_try_stop_moves("a test"));
    for (size_t i = 0; i < weight_count; i++)
        queue_sweep(weights[i], NULL);
    machine_stop();
}

void add_failing_disk_tests(TCase *tests) {
    tcase_add_loop_test(tests, survives_each_failure_of_the_disk_in_turn, 0, sizeof ways / sizeof *ways);
    tcase_add_loop_test(tests, a_job_goes_on_while_the_disk_stays_full, 0, 3 * 12);
    tcase_add_test(tests, moves_do_not_stop_while_a_page_cannot_be_read);
}
