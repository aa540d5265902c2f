#include "tests/policy/jobs.h"

#include <stdio.h>

#define FLOP_PER_NS 600000
#define DEVICE_BYTES_PER_NS 3500
#define WRITE_STRIDE_BYTES (16 * MIB)
#define POLL_NS 200000

enum { PRODUCT = 1, ELEMENTWISE, INPUT_GRADIENT, WEIGHT_GRADIENT, ADAM };

void configure_bytes(const char *name, double bytes) {
    char text[32];
    snprintf(text, sizeof text, "%.0f", bytes);
    OK(ebb_configure(name, text));
}

void start_packing_to(double share, double link_gb_per_s, double budget_bytes) {
    sim_options options = sim_defaults();
    options.timed = true;
    options.packed_share = share;
    options.in_bytes_per_s = options.out_bytes_per_s = link_gb_per_s * 1e9;
    options.both_bytes_per_s = link_gb_per_s * 1e9 * 95 / 55;
    ck_assert_ptr_nonnull(sim_start(&options));
    OK(ebb_configure("simulate", "timed"));
    OK(ebb_configure("quiet", "on"));
    if (budget_bytes > 0)
        configure_bytes("budget", budget_bytes);
    OK(ebb_enable_moves());
}

tensor new_tensor(size_t bytes) {
    tensor t = {.bytes = bytes};
    OK(ebb_alloc(0, bytes, NULL, &t.pointer));
    return t;
}

typedef struct outputs {
    const tensor *first;
    size_t count;
} outputs;

/* Changes a word in every page, so that checksums tell written pages from the others. */
static void write_outputs(void *context) {
    static uint64_t value;
    const outputs *o = context;
    for (const tensor *t = o->first; t < o->first + o->count; t++) {
        uint64_t *words = t->pointer;
        for (size_t at = 0; at < t->bytes; at += WRITE_STRIDE_BYTES)
            words[at / sizeof value] = ++value;
        words[t->bytes / sizeof value - 1] = ++value;
    }
}

void launch(uint64_t kernel, const tensor *operands, size_t count, size_t written, uint64_t ns,
            double passes) {
    ebb_range ranges[4];
    sim_range touched[4];
    for (size_t i = 0; i < count; i++) {
        ranges[i] = (ebb_range){operands[i].pointer, 0};
        touched[i] = (sim_range){operands[i].pointer, operands[i].bytes};
    }
    const driver *drv = sim_current();
    drv->swap_clock(drv->now_ns() + LAUNCH_NS);
    ebb_use_desc desc = {.struct_bytes = sizeof desc,
                         .kernel = kernel,
                         .flags = EBB_USE_COMPLETE,
                         .ranges = ranges,
                         .range_count = count};
    ebb_use *use = NULL;
    OK(ebb_use_begin(&desc, &use));
    REQUIRE(sim_launch(NULL, touched, count, ns, passes, write_outputs,
                       &(outputs){operands + count - written, written}) == DRV_OK,
            "%s", drv->last_error());
    ebb_use_end(use);
}

static uint64_t pass_ns(const tensor *operands, size_t count) {
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += operands[i].bytes;
    return bytes / DEVICE_BYTES_PER_NS;
}

static size_t outputs_of(const model *m, size_t matrix) {
    return matrix == 4 || matrix == 5 ? m->inner : m->width;
}

/* A product of many rows reads its operands again and again. Kernels differ by shape, as grids do. */
static void product(const model *m, uint64_t kind, const tensor operands[3], const tensor *weight,
                    size_t tokens) {
    uint64_t flop_ns = 2 * tokens * (weight->bytes / m->weight_bytes) / FLOP_PER_NS;
    launch(kind + 8 * (tokens * 7 + weight->bytes), operands, 3, 1, flop_ns + pass_ns(operands, 3),
           tokens > 256 ? 25 : 1.05);
}

static tensor elementwise(tensor input) {
    tensor operands[] = {input, new_tensor(input.bytes)};
    launch(ELEMENTWISE + 8 * input.bytes, operands, 2, 1, 2 * pass_ns(operands, 2), 1.05);
    return operands[1];
}

void model_init(model *m, size_t layers, size_t width, size_t inner, size_t weight_bytes) {
    *m = (model){.layers = layers, .width = width, .inner = inner, .weight_bytes = weight_bytes};
    for (size_t layer = 0; layer < layers; layer++)
        for (size_t i = 0; i < MATRICES; i++) {
            tensor *value = &m->weights[layer][i].value;
            *value = new_tensor(width * (i < 4 ? width : inner) * weight_bytes);
            launch(ELEMENTWISE, value, 1, 1, pass_ns(value, 1), 1.05);
        }
}

/* Returns the output. The product's own result is left in `raw`. */
static tensor apply(model *m, size_t layer, size_t i, tensor input, size_t tokens, tensor *raw) {
    *raw = new_tensor(tokens * outputs_of(m, i) * 2);
    const tensor *weight = &m->weights[layer][i].value;
    product(m, PRODUCT, (tensor[]){input, *weight, *raw}, weight, tokens);
    return elementwise(*raw);
}

void infer(model *m, size_t tokens) {
    tensor x = new_tensor(tokens * m->width * 2);
    for (size_t layer = 0; layer < m->layers; layer++)
        for (size_t i = 0; i < MATRICES; i++) {
            tensor raw;
            tensor y = apply(m, layer, i, x, tokens, &raw);
            OK(ebb_free(raw.pointer));
            OK(ebb_free(x.pointer));
            x = y;
        }
    OK(ebb_free(x.pointer));
}

static tensor backward_one(model *m, parameter *w, tensor input, tensor raw, tensor upstream, size_t tokens) {
    tensor local = new_tensor(raw.bytes);
    tensor operands[] = {upstream, raw, local};
    launch(ELEMENTWISE + 16 * raw.bytes, operands, 3, 1, 2 * pass_ns(operands, 3), 1.05);
    OK(ebb_free(upstream.pointer));
    OK(ebb_free(raw.pointer));
    tensor downstream = new_tensor(input.bytes);
    product(m, INPUT_GRADIENT, (tensor[]){local, w->value, downstream}, &w->value, tokens);
    if (!w->gradient.pointer)
        w->gradient = new_tensor(w->value.bytes);
    product(m, WEIGHT_GRADIENT, (tensor[]){local, input, w->gradient}, &w->value, tokens);
    OK(ebb_free(local.pointer));
    OK(ebb_free(input.pointer));
    return downstream;
}

void forward_backward(model *m, size_t tokens) {
    tensor inputs[MOST_LAYERS * MATRICES];
    tensor raws[MOST_LAYERS * MATRICES];
    size_t count = m->layers * MATRICES;
    tensor x = new_tensor(tokens * m->width * 2);
    for (size_t n = 0; n < count; n++) {
        inputs[n] = x;
        x = apply(m, n / MATRICES, n % MATRICES, x, tokens, &raws[n]);
    }
    for (size_t n = count; n-- > 0;)
        x = backward_one(m, &m->weights[n / MATRICES][n % MATRICES], inputs[n], raws[n], x, tokens);
    OK(ebb_free(x.pointer));
}

void optimize(model *m) {
    size_t count = m->layers * MATRICES;
    for (size_t n = 0; n < count; n++) {
        parameter *w = &m->weights[n / MATRICES][n % MATRICES];
        if (!w->mean.pointer) {
            w->mean = new_tensor(w->value.bytes);
            w->variance = new_tensor(w->value.bytes);
        }
        tensor operands[] = {w->gradient, w->value, w->mean, w->variance};
        launch(ADAM + 8 * w->value.bytes, operands, 4, 3, 2 * pass_ns(operands, 4), 1.4);
    }
    for (size_t n = 0; n < count; n++) {
        tensor *gradient = &m->weights[n / MATRICES][n % MATRICES].gradient;
        OK(ebb_free(gradient->pointer));
        *gradient = (tensor){0};
    }
}

double seconds_when_idle(void) {
    const driver *drv = sim_current();
    /* The pager runs only inside calls, so wait in small steps and let it. */
    drv_saved saved;
    drv_event idle = NULL;
    DRV(enter(0, &saved));
    DRV(event_create(false, &idle));
    DRV(event_record(idle, NULL));
    while (drv->event_query(idle) == DRV_NOT_READY) {
        void *nothing = NULL;
        drv->swap_clock(drv->now_ns() + POLL_NS);
        OK(ebb_alloc(0, 0, NULL, &nothing));
    }
    DRV(event_destroy(idle));
    drv->leave(&saved);
    return (double)drv->now_ns() / 1e9;
}
