#include "status/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "device/meter.h"

enum { OVERSIZED_OPS_NAMED = 3 };
enum { SUMMARY_BYTES = 3072, NOTABLE_PART = 10, OPEN_KERNELS_NAMED = 3, OPEN_NOTABLE_PART = 50 };
#define LEAST_NOTABLE_NS (100 * MILLISECOND)

typedef struct lines {
    char *text;
    size_t bytes;
} lines;

__attribute__((format(printf, 2, 3))) static void add(const lines *out, const char *format, ...) {
    size_t length = strlen(out->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(out->text + length, out->bytes - length, format, arguments);
    va_end(arguments);
}

static double seconds(uint64_t ns) {
    return (double)ns / SECOND;
}

static void add_cost(const lines *out, device *dev) {
    const loss lost = meter_cost(dev).lost;
    if (!pager_ever_started(dev->pager)) {
        add(out,
            "ebbtide: pages could not move, so those on the host were used in place, at an unknown cost.\n");
        return;
    }
    uint64_t run_ns = excess(dev->space.drv->now_ns(), dev->started_ns);
    add(out,
        "ebbtide: paging cost about %.1f s of %.1f s: %.1f s waiting for pages, %.1f s using host pages in "
        "place and %.1f s watching launches.",
        seconds(loss_total_ns(&lost)), seconds(run_ns), seconds(lost.waiting_ns), seconds(lost.in_place_ns),
        seconds(lost.watching_ns));
    uint64_t more_ns =
        min_of(pager_totals_of(dev->pager)->unexplained_ns, excess(run_ns, loss_total_ns(&lost)));
    if (more_ns > max_of(run_ns / NOTABLE_PART, LEAST_NOTABLE_NS))
        add(out, " Kernels that always ran on host pages may have lost up to %.1f s more.", seconds(more_ns));
    add(out, "\n");
}

static void add_packing(const lines *out, const device *dev) {
    const pager_totals *totals = pager_totals_of(dev->pager);
    if (!totals->bytes_packed)
        return;
    add(out, "ebbtide: packed %s to %.2f of that size, and unpacked %s",
        format_size(totals->bytes_packed).text,
        (double)totals->packed_to_bytes / (double)totals->bytes_packed,
        format_size(totals->bytes_unpacked).text);
    if (totals->bytes_refused)
        add(out, "; %s did not pack", format_size(totals->bytes_refused).text);
    add(out, ".\n");
}

static void add_disk(const lines *out, const ebb_stats *stats) {
    if (stats->disk_bytes.peak)
        add(out, "ebbtide: wrote %s to the disk and read %s, in a file of up to %s.\n",
            format_size(stats->bytes_to_disk).text, format_size(stats->bytes_from_disk).text,
            format_size(stats->disk_bytes.peak).text);
}

static void add_open_kernels(const lines *out, device *dev) {
    culprit ranked[CULPRITS];
    culprits_rank(pager_open_kernels(dev->pager), ranked);
    const loss lost = meter_cost(dev).lost;
    size_t count = 0;
    for (; count < OPEN_KERNELS_NAMED && ranked[count].cost_ns > loss_total_ns(&lost) / OPEN_NOTABLE_PART;
         count++)
        add(out, "%s %s (%.2f s in %llu %s)",
            count ? "," : "ebbtide: these kernels may reach any memory, and so held up the moves:",
            ranked[count].name, seconds(ranked[count].cost_ns), (unsigned long long)ranked[count].launches,
            ranked[count].launches == 1 ? "launch" : "launches");
    if (count)
        add(out, ". If you know what one reaches, say so with --closed-kernels or ebbtide.reaches.\n");
}

/* No figure shows whether an op could be split, so there is no advice. */
static void add_oversized_ops(const lines *out, device *dev) {
    culprit ranked[CULPRITS];
    culprits_rank(pager_oversized_ops(dev->pager), ranked);
    const loss lost = meter_cost(dev).lost;
    uint64_t least_ns = max_of(loss_total_ns(&lost) / OPEN_NOTABLE_PART, LEAST_NOTABLE_NS);
    for (const culprit *op = ranked; op < ranked + OVERSIZED_OPS_NAMED && op->cost_ns > least_ns; op++)
        add(out,
            "ebbtide: %s lost about %.1f s in %llu %s, because its operands of %s did not fit the budget.\n",
            op->name, seconds(min_of(op->cost_ns, loss_total_ns(&lost))), (unsigned long long)op->launches,
            op->launches == 1 ? "launch" : "launches", format_size(op->bytes).text);
}

/* What the job would have gone on to allocate is unknown. */
static void add_refusal(const lines *out, const profile *p) {
    add(out,
        "ebbtide: the job ran out of memory when it asked for %s beside the %s that it held, so it may need "
        "more than "
        "its peak.\n",
        format_size(p->refused_bytes).text, format_size(p->refused_beside_bytes).text);
}

static void add_advice(const lines *out, const device *dev, const ebb_stats *stats) {
    uint64_t fit_bytes = advice_budget_to_fit(dev->profile.peak_bytes);
    uint64_t allowed_bytes = min_of(dev->budget.device_bytes, stats->card_bytes);
    if (dev->tenancy.squeezed && dev->profile.peak_bytes < stats->card_bytes)
        add(out, "ebbtide: the job shared the card with another, and needs about %s of it to fit.",
            format_size(min_of(fit_bytes, stats->card_bytes)).text);
    else if (fit_bytes > stats->card_bytes)
        add(out, "ebbtide: the job would fit in about %s, and the card has %s.", format_size(fit_bytes).text,
            format_size(stats->card_bytes).text);
    else if (fit_bytes > allowed_bytes && dev->budget.device_bytes != lib.settings.budget_bytes)
        add(out, "ebbtide: the job would fit in about %s, but has set its own budget to %s.",
            format_size(fit_bytes).text, format_size(allowed_bytes).text);
    else if (fit_bytes > allowed_bytes)
        add(out, "ebbtide: the job would fit with --budget %g%s.",
            (double)fit_bytes / (double)(fit_bytes < GIB ? MIB : GIB), fit_bytes < GIB ? "MiB" : "GiB");
    else
        add(out, "ebbtide: the job fits whenever about %s of the card is free for it.",
            format_size(fit_bytes).text);

    uint64_t excess_bytes = excess(dev->profile.peak_bytes, stats->budget_bytes);
    advice best = excess_bytes ? advice_of(&dev->profile, excess_bytes) : (advice){0};
    if (best.change)
        add(out, " To need up to about %s less, %s.", format_size(best.bytes).text,
            best.change == CHANGE_CHECKPOINT ? "use gradient checkpointing"
                                             : "give the optimizer fused=True");
    add(out, "\n");
}

void summary_append(device *dev, char *text, size_t bytes) {
    ebb_stats stats;
    if (lib.settings.quiet || stats_read(dev, false, &stats))
        return;
    const lines out = {text, bytes};
    device_lock(dev);
    if (!dev->profile.host_peak_bytes && !stats.bytes_to_host) {
        device_unlock(dev);
        return;
    }
    add(&out,
        "ebbtide: %s %d: peaks of %s live, %s on the device and %s on the host; moved %s to the host and %s "
        "to the device.\n",
        dev->space.drv->simulated ? "simulated device" : "device", dev->space.device,
        format_size(dev->profile.peak_bytes).text, format_size(dev->profile.device_peak_bytes).text,
        format_size(dev->profile.host_peak_bytes).text, format_size(stats.bytes_to_host).text,
        format_size(stats.bytes_to_device).text);
    add_packing(&out, dev);
    add_disk(&out, &stats);
    add_cost(&out, dev);
    if (dev->profile.refused_bytes)
        add_refusal(&out, &dev->profile);
    else
        add_advice(&out, dev, &stats);
    add_oversized_ops(&out, dev);
    add_open_kernels(&out, dev);
    device_unlock(dev);
}

void summary_say(device *dev) {
    char text[SUMMARY_BYTES] = "";
    summary_append(dev, text, sizeof text);
    if (text[0] && !atomic_exchange(&dev->summed_up, true))
        output_to_stderr(text);
}
