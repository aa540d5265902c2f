/* Ebbtide: a GPU memory allocator that pages to pinned host memory.
 *
 *   block  One allocation: an address for life, a size and a lifecycle state.
 *   page   A fixed-size piece of the address range, and the unit that moves.
 *   frame  One page's worth of memory, on the device or on the host. The two budgets limit frames.
 *   use    "This stream is about to touch these addresses."
 *   hold   A count that keeps a page from moving.
 *
 * A use is closed if something shows that its work reaches only what it names, and otherwise open. Work in an
 * open use finds every live page mapped, and no page moves until that work is complete.
 *
 * Every function may be called from any thread. One that fails changes no contents and no counter of
 * live bytes, and leaves the library usable; ebb_last_error() then says why. A struct that may grow
 * begins with struct_bytes, which the caller sets to its sizeof. */
#ifndef EBBTIDE_H
#define EBBTIDE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

#define EBB_MAX_DEVICES 16
#define EBB_ALIGNMENT 512

/* A CUstream or cudaStream_t. NULL is the legacy default stream. Default streams are those of the calling
 * thread's current context, if that is on the device in question, and else of the primary one. */
typedef void *ebb_stream;

/* ---- Errors ---- */

typedef enum ebb_status {
    EBB_OK = 0,
    EBB_ERROR_OUT_OF_MEMORY,    /* the budgets cannot hold the request */
    EBB_ERROR_INVALID_ARGUMENT, /* a NULL, an unknown name, a value out of range */
    EBB_ERROR_INVALID_DEVICE,
    EBB_ERROR_INVALID_POINTER, /* foreign, interior, or freed already */
    EBB_ERROR_INVALID_STATE,   /* an illegal change of state, or a call at the wrong time */
    EBB_ERROR_INVALID_SETTING,
    EBB_ERROR_TOO_LARGE, /* past a stated limit */
    EBB_ERROR_NO_DRIVER,
    EBB_ERROR_UNSUPPORTED,   /* the GPU or its driver lacks a feature */
    EBB_ERROR_ADDRESS_SPACE, /* no address range could be had */
    EBB_ERROR_HOST_MEMORY,   /* malloc failed */
    EBB_ERROR_DRIVER,        /* a CUDA call failed */
    EBB_ERROR_IO,
    EBB_ERROR_CORRUPT /* a file or handle is not what it should be */
} ebb_status;

const char *ebb_version(void);
const char *ebb_status_name(ebb_status status);
/* The message of this thread's last failure. Valid until the thread's next call. */
const char *ebb_last_error(void);

/* ---- Settings and start-up ---- */

/* Sets one setting of docs/settings.md, such as ("budget", "8GiB"), over its EBBTIDE_* environment
 * variable. Allowed until the library starts, which the first call that needs a device does. */
ebb_status ebb_configure(const char *name, const char *value);
/* Reads a size as people type it: "8GiB", "8 GB", "1.5g", "4096". */
ebb_status ebb_parse_size(const char *text, uint64_t *bytes);
/* Warns of unknown EBBTIDE_* variables, as the start does, and gives their number. A process warns once. */
size_t ebb_check_variables(void);
/* Gives the directory that `named`, a value of the setting disk_dir, stands for, cut to `bytes`. It fails
 * with the reason if the file system there does not suit pages. It creates nothing, and does not start the
 * library. */
ebb_status ebb_find_disk_dir(const char *named, char *directory, size_t bytes);
/* Starts the library now, so that a missing driver or a bad setting is reported here. */
ebb_status ebb_init(void);
/* Waits for the devices, frees everything and forgets the settings. No other call may be running. */
void ebb_shutdown(void);
ebb_status ebb_device_count(int *count);
/* True if the library has started on the simulator, which only the setting `simulate` selects. */
bool ebb_is_simulated(void);

/* ---- Allocation ---- */

/* Allocates a block for work on `stream`, aligned to EBB_ALIGNMENT, in state EBB_HOLD. Zero bytes give
 * NULL. Succeeds while the pages in use fit both budgets together, less two frames to swap with. */
ebb_status ebb_alloc(int device, size_t bytes, ebb_stream stream, void **pointer);
/* The same, and fills the block with zeros. It waits for `stream`, which should have no other work. */
ebb_status ebb_alloc_zeroed(int device, size_t bytes, ebb_stream stream, void **pointer);
/* Frees a block in stream order: work already queued on its stream may still use it. NULL is allowed. */
ebb_status ebb_free(void *pointer);
/* For a runtime whose users count on what PyTorch's allocator forgives. The first must come before a device
 * is used, and makes a read a little past a block's end harmless. The second tells that a kernel has run
 * which is not the runtime's own. Such a kernel may use a block that has just been freed, so Ebbtide takes
 * more care of those. */
void ebb_forgive_overreads(void);
void ebb_note_foreign_kernel(void);
/* Declares that the block around `pointer` is used on another stream too. Once it is freed, its memory
 * is not reused before the work then queued on that stream is complete. A default stream is that of the
 * block's device, and any other may be of any device. */
ebb_status ebb_record_stream(const void *pointer, ebb_stream stream);
/* The same for all the streams of a device. Freeing the block then waits for that whole device; if it is
 * capturing, a later allocation does. */
ebb_status ebb_record_device(const void *pointer, int device);
/* Waits for a stream and forgets it. Call this before destroying any stream that Ebbtide has seen. */
ebb_status ebb_stream_release(ebb_stream stream);
/* May take its place, and does not wait. The stream must get no more work. */
ebb_status ebb_stream_retire(ebb_stream stream);
/* As ebb_stream_release, for all the streams of a CUcontext other than a primary one. Call this before
 * destroying it while pages move, so that no worker is using it then. Its blocks stay valid. */
ebb_status ebb_context_release(void *context);
/* Waits for the device, gives its idle memory back, and lets go of its primary context and of everything that
 * Ebbtide has in it. Call this before that context is reset, while no other thread uses the device. Blocks
 * stay valid, and the next call that needs the context retains it again. The streams that were created in it
 * count as destroyed. */
ebb_status ebb_primary_release(int device);
/* With 1, the caller promises to call this with 0 before a context other than a primary one is made. An
 * allocation on a default stream then need not ask the driver for its context. 0 is final. */
void ebb_set_primary_only(int only);
/* Gives idle device memory and idle pinned memory back. Waits for the work that last used it. */
ebb_status ebb_trim(int device);
/* Makes `bytes` of the card available to someone else, by trimming and then by paging out.
 * `freed_bytes` (optional) receives what went back to the driver. */
ebb_status ebb_make_room(int device, size_t bytes, size_t *freed_bytes);
/* Changes a device's budget; 0 restores the configured one. The page size stays. */
ebb_status ebb_set_budget(int device, size_t bytes);
/* Lets `peer` reach all of `device`'s blocks. Their pages go on moving, so the peer's work must be in uses
 * too. An open use that begins on `peer` from now on holds all of them. */
ebb_status ebb_enable_peer_access(int device, int peer);

/* The two functions of torch.cuda.memory.CUDAPluggableAllocator. A failure is printed; it gives NULL. */
void *ebb_torch_alloc(ssize_t bytes, int device, ebb_stream stream);
void ebb_torch_free(void *pointer, ssize_t bytes, int device, ebb_stream stream);

/* ---- Pools and stream capture ---- */

/* A pool has addresses of its own, and its pages keep their memory and contents, free or not, for as
 * long as it exists: what a CUDA graph needs. */
typedef struct ebb_pool ebb_pool;

ebb_status ebb_pool_create(int device, ebb_pool **pool);
/* Gives up the pool. Its live blocks stay valid, and its other pages go at the next trim or shortage. */
ebb_status ebb_pool_release(ebb_pool *pool);
/* Gives back the device memory that released pools no longer need, and leaves other idle memory. Waits for
 * the device, if there is any. */
ebb_status ebb_trim_pools(int device);
ebb_status ebb_pool_alloc(ebb_pool *pool, size_t bytes, ebb_stream stream, void **pointer);
/* Allocates exactly at `pointer`, which the pool once gave out for this size class and which is free
 * now. Restores a checkpoint of the pool. */
ebb_status ebb_pool_alloc_at(ebb_pool *pool, void *pointer, size_t bytes);

/* Bracket a stream capture on `device`, from before it begins until after it ends, so that Ebbtide does
 * nothing that would invalidate it. Brackets may nest and overlap. */
ebb_status ebb_capture_begin(int device);
ebb_status ebb_capture_end(int device);

/* ---- Blocks and their states ---- */

typedef enum ebb_state {
    EBB_FREE = 0,
    EBB_HOLD = 1,
    EBB_HOLD_AFTER_FWD = 2,
    EBB_HOLD_AFTER_BWD = 3,
    EBB_COMPUTE = 4
} ebb_state;
#define EBB_STATE_COUNT 5

typedef enum ebb_place { EBB_CPU = 0, EBB_CUDA = 1 } ebb_place;
#define EBB_PLACE_COUNT 2

typedef struct ebb_block_info {
    size_t struct_bytes;
    void *pointer;        /* the block's first byte */
    size_t bytes;         /* as requested; 0 for a hole */
    size_t rounded_bytes; /* as laid out */
    size_t host_bytes;    /* how many of `bytes` are paged out */
    ebb_stream stream;
    ebb_pool *pool;  /* NULL outside pools */
    uint64_t serial; /* unique among the blocks that this device has ever had */
    int device;
    ebb_state state; /* EBB_FREE for a hole, and for a freed block that another stream still uses */
    bool pinned;
    bool small;         /* lies on a page of small blocks */
    bool begins_extent; /* ebb_walk only: the first of a run of adjacent blocks and holes */
} ebb_block_info;

/* Describes the live block around `pointer`. */
ebb_status ebb_block_query(const void *pointer, ebb_block_info *info);
/* True if `pointer` lies in Ebbtide's address ranges, live or not. Takes no lock. */
bool ebb_owns(const void *pointer);
/* Counts how many bytes of a range in one live block are paged out. */
ebb_status ebb_host_bytes(const void *pointer, size_t bytes, size_t *host_bytes);
/* Calls `visit` for the blocks and holes of every page that has a frame, in address order within each
 * extent. It sees one instant, and may call Ebbtide. */
ebb_status ebb_walk(int device, void (*visit)(const ebb_block_info *info, void *context), void *context);
/* Sets the state of the block around `pointer`; EBB_FREE is reached by ebb_free alone. The pager does
 * not evict a block that this call put in EBB_COMPUTE. */
ebb_status ebb_set_state(const void *pointer, ebb_state state);

/* ---- Uses ---- */

/* Promises that every access to Ebbtide's memory is from now on inside a use, which lets pages move.
 * Without it a job that does not fit still runs: its later pages simply stay on the host. */
ebb_status ebb_enable_moves(void);
/* Withdraws that promise for good, and says `reason` on stderr if the job pages. Returns once no page
 * is in transit. A job that needs the disk cannot do without moves, and must go on keeping the promise. The
 * first call then says so on stderr, and the second gives EBB_ERROR_OUT_OF_MEMORY, or the error of a failed
 * read. */
void ebb_stop_moves(const char *reason);
ebb_status ebb_try_stop_moves(const char *reason);

/* With bytes == 0, the whole block around `pointer`. Addresses that are not Ebbtide's are ignored. */
typedef struct ebb_range {
    const void *pointer;
    size_t bytes;
} ebb_range;

typedef struct ebb_use ebb_use;

/* Without any of the first four a use is open, unless it lies inside an EBB_OP_COMPLETE op, or inside a
 * closed use of the same stream. */
enum {
    EBB_USE_ONCE = 1,       /* closed, and passes over its data once, as a copy does: host pages are fine */
    EBB_USE_EVERYTHING = 2, /* open wherever it lies, as a graph's launch is; the ranges say what to fetch */
    EBB_USE_QUERY = 4,      /* queues no work; the pages only have to be mapped meanwhile */
    EBB_USE_COMPLETE = 8,   /* closed: it touches nothing but its ranges, so other pages move meanwhile */
    /* The work may wait for the host, as a host function does. It could then hold up the pager's own work, so
     * until it is complete no page is packed, and uses wait for their pages on the host. This leaves a closed
     * use closed. */
    EBB_USE_MAY_BLOCK = 16
};

typedef struct ebb_use_desc {
    size_t struct_bytes;
    ebb_stream stream; /* of the calling thread's current device */
    /* Equal for launches that treat memory alike, such as one kernel on one grid. Ebbtide learns for each
     * whether host pages are better fetched or used in place. 0: always fetch. */
    uint64_t kernel;
    unsigned flags;
    const ebb_range *ranges;
    size_t range_count;
    /* Optional: adds more with ebb_use_add and ebb_use_scan. Not called while the job fits. */
    void (*collect)(ebb_use *use, void *context);
    void *context;
} ebb_use_desc;

/* Makes the ranges accessible and holds their pages. Queue the work on the stream, then call ebb_use_end
 * on the same thread. Uses may nest. Lack of memory never fails a use: host pages serve in place. On a
 * capturing stream it acts as a query; report the graph's launch too. On failure, queue nothing. */
ebb_status ebb_use_begin(const ebb_use_desc *desc, ebb_use **use);
/* Releases the holds. The pages stay where they are until the work queued so far is complete. */
void ebb_use_end(ebb_use *use);
void ebb_use_add(ebb_use *use, const void *pointer, size_t bytes);
/* For `collect`: has the effect of EBB_USE_COMPLETE, and takes back EBB_USE_EVERYTHING. */
void ebb_use_set_complete(ebb_use *use);
/* For `collect`: the same, for work that needs nothing from the op around it. If all launches are such, ops
 * may be paused while pages move. Any other use is then open, and resumes them. `live_only` says that the
 * work writes no freed memory, so that a scanned word on such memory needs no frames. */
void ebb_use_set_self_contained(ebb_use *use, bool live_only);
/* For `collect`: the work may touch this range too, whatever blocks lie there. It asks for no fetch. */
void ebb_use_add_reach(ebb_use *use, const void *pointer, size_t bytes);
/* For `collect`: whether the innermost op is EBB_OP_FRAMEWORK. */
bool ebb_use_in_framework_op(const ebb_use *use);
/* For `collect`: the kernel's name, which must stay valid until ebb_use_begin returns. The summary names the
 * open kernels that cost most. */
void ebb_use_set_name(ebb_use *use, const char *name);
/* For `collect`: a value that is equal for uses whose scanned data has the same layout, such as a kernel's
 * address. Ebbtide learns where in it the pointers are, and where only leftovers. */
void ebb_use_set_layout(ebb_use *use, uint64_t layout);
/* For a use of everything that stands for many launches, as a graph does: `launches` of them name this range.
 * The ranges that most launches name get the device, and those that one names may stay on the host. */
void ebb_use_add_counted(ebb_use *use, const void *pointer, size_t bytes, unsigned launches);
/* Adds every block that a word in `data` points into. In doubt, a word is a pointer. */
void ebb_use_scan(ebb_use *use, const void *data, size_t bytes);

/* ---- Saved uses, with which a captured graph can be replayed in closed pieces ---- */

typedef struct ebb_saved_use ebb_saved_use;

/* True while the device packs pages, and at times while it pages and might pack if its uses were closed.
 * Those include each capture. It starts nothing. */
bool ebb_may_pack(int device);
/* Notes what a use on `device` would name now, inside this thread's ops, and begins none. The addresses stay
 * named when their blocks are freed. It gives NULL if the use would be open, is a query, may block or reaches
 * another device, and unless ebb_may_pack. */
ebb_saved_use *ebb_use_save(int device, const ebb_use_desc *desc);
/* Makes `saved` cover the work of `next` too, which follows its own. False if that work should have a use of
 * its own, because few pages are unpacked at a time. Either way the caller still owns both. */
bool ebb_saved_join(ebb_saved_use *saved, const ebb_saved_use *next);
/* Sets the `kernel`, `flags`, `collect` and `context` for a closed use of what was saved. */
void ebb_saved_describe(const ebb_saved_use *saved, ebb_use_desc *desc);
/* NULL is allowed. */
void ebb_saved_free(ebb_saved_use *saved);

/* ---- Ops ---- */

typedef enum ebb_phase {
    EBB_PHASE_OTHER = 0,
    EBB_PHASE_FORWARD,
    EBB_PHASE_BACKWARD,
    EBB_PHASE_OPTIMIZER
} ebb_phase;

enum {
    EBB_OP_COLLECTIVE = 1, /* if it launches nothing before it ends, its operands are pinned for life */
    EBB_OP_UNSCOPED = 2,   /* its launches name all they touch: the op is only accounted for */
    /* It touches only its operands, what it allocates and what its uses name: they are closed. */
    EBB_OP_COMPLETE = 4,
    /* Its operands are all its tensors, and it touches only their ranges. So a scanned word inside an operand
     * names that range, and not the whole block. Any other word only protects memory, and fetches none. */
    EBB_OP_EXACT = 8,
    /* The same as EBB_OP_COMPLETE holds for the framework's own kernels, but other code may run inside it. So
     * `collect` has to tell, with ebb_use_in_framework_op and ebb_use_set_complete. */
    EBB_OP_FRAMEWORK = 16,
    /* Its kernels may find operands through tables of pointers, so each use fetches them all. */
    EBB_OP_TABLES = 32,
    /* For the summary's advice. The op repeats forward work in a backward pass, as under gradient
       checkpointing. */
    EBB_OP_RECOMPUTES = 64,
    /* Likewise: an optimizer that has a fused form would not allocate in that form what this op does. */
    EBB_OP_FUSABLE = 128,
    /* A collective that pins nothing. If it launches nothing, its kernel may come later on this thread, in an
     * open use or inside one of the next ops of this kind. Those therefore lose EBB_OP_FRAMEWORK. */
    EBB_OP_DEFERS = 256
};

typedef struct ebb_op_desc {
    size_t struct_bytes;
    const char *name;
    const char *module; /* optional */
    ebb_phase phase;
    unsigned flags;
    const ebb_range *operands;
    size_t operand_count;
    /* Optional: writes a string of at most `bytes`, such as the op's name and its operands' shapes, for the
     * summary. It is called on this thread before ebb_op_end, and only for a launch whose operands exceed the
     * budget. It runs under a lock, so it must not wait or call Ebbtide. The outermost op that has one
     * counts. */
    void (*describe)(char *text, size_t bytes, void *context);
    void *context;
} ebb_op_desc;

/* Opens an op on this thread. Until ebb_op_end, each of the thread's uses also covers the op's operands
 * and the blocks that it allocates, which protects kernels that read pointers from device memory. In
 * nested ops, the outermost counts and the inner ones add their operands. */
void ebb_op_begin(const ebb_op_desc *desc);
void ebb_op_end(void);
/* For a runtime that reports ops only when they are needed. `start` is called once, with no lock held, at
 * the first shortage or when tracing begins; at once if that is past. */
void ebb_on_ops_needed(void (*start)(void *context), void *context);
/* For a runtime that can also stop reporting ops. After `start`, `pause` is called with 1 whenever they are
 * not needed, and with 0 when they are again. It runs under a lock, so it must not wait or call Ebbtide. An
 * op that was begun must still be ended. */
void ebb_on_ops_paused(void (*pause)(int paused, void *context), void *context);

/* ---- Explicit paging ---- */

/* These act on every page that the range overlaps; bytes == 0 means the whole block. The first two need
 * ebb_enable_moves. */

/* Moves the pages and waits for them. Fails if one is pinned or held elsewhere, does not fit, or waits 20 s
 * for a capture to end. */
ebb_status ebb_move(const void *pointer, size_t bytes, ebb_place place);
/* Starts moving the pages, as far as they can move, and returns. */
ebb_status ebb_prefetch(const void *pointer, size_t bytes, ebb_place place);
/* Keeps the block around `pointer` mapped where it is, after fetching it if moves are enabled and it
 * fits. Pins do not count up, and ebb_free removes one. */
ebb_status ebb_pin(const void *pointer);
/* Takes back the pin of ebb_pin. A block that is pinned for life stays so, and a shared one is refused. */
ebb_status ebb_unpin(const void *pointer);
/* Pins the block until it is freed, whatever ebb_unpin is told: for a library that keeps its address. */
ebb_status ebb_pin_for_life(const void *pointer);

typedef enum ebb_placement {
    EBB_PLACEMENT_AUTO = 0, /* evicts under pressure what is needed last */
    EBB_PLACEMENT_CUDA,     /* never evicts */
    EBB_PLACEMENT_CPU       /* evicts whatever is not held */
} ebb_placement;
ebb_status ebb_set_placement(ebb_placement placement);

/* Between these two, on any thread, an allocation that would take the pages in use past the device budget
 * fails instead of paging, and no page is packed. They nest. */
void ebb_no_paging_begin(void);
void ebb_no_paging_end(void);

/* Gives the device memory of one pool, or with NULL of the whole device, back to the driver. Addresses
 * stay valid. Contents go to the host if `keep`, and are lost otherwise. Pinned blocks stay. A use of a
 * sleeping page wakes it. Needs ebb_enable_moves. */
ebb_status ebb_sleep(int device, ebb_pool *pool, bool keep);
/* Gives sleeping pages memory again, on the device as far as the budget allows. */
ebb_status ebb_wake(int device, ebb_pool *pool);

/* ---- Statistics ---- */

typedef struct ebb_gauge {
    uint64_t current, peak, added, removed;
} ebb_gauge;

/* Small is at most 1 MiB, as PyTorch counts. */
enum { EBB_SIZES_ALL = 0, EBB_SIZES_SMALL, EBB_SIZES_LARGE, EBB_SIZES_COUNT };

typedef struct ebb_stats {
    size_t struct_bytes;
    ebb_gauge blocks[EBB_SIZES_COUNT];
    ebb_gauge live_bytes[EBB_SIZES_COUNT];    /* as requested, on the device or not */
    ebb_gauge rounded_bytes[EBB_SIZES_COUNT]; /* the same, each block rounded to EBB_ALIGNMENT */
    ebb_gauge device_frame_bytes;             /* taken from the card */
    ebb_gauge host_frame_bytes;               /* host frames that hold contents or are being filled */
    uint64_t pinned_host_bytes, peak_pinned_host_bytes;   /* all that the process pinned through Ebbtide */
    uint64_t deferred_bytes;                              /* freed, but another stream still uses them */
    uint64_t page_bytes, used_page_bytes;                 /* one page; all the pages that need a frame */
    uint64_t budget_bytes, host_budget_bytes;             /* in force now */
    uint64_t card_bytes, card_free_bytes;                 /* the driver's figures */
    uint64_t state_mem[EBB_PLACE_COUNT][EBB_STATE_COUNT]; /* over all blocks */
    uint64_t total_mem[EBB_PLACE_COUNT];
    uint64_t bytes_to_host, bytes_to_device;
    uint64_t unchanged_bytes;  /* evicted without a copy */
    uint64_t in_place_bytes;   /* of host pages, named by uses that ran on them in place */
    uint64_t stall_ns;         /* callers spent waiting for the pager */
    uint64_t remaps, remap_ns; /* frames that allocation moved to another page, and the time in that */
    uint64_t out_of_memory_count;
    ebb_gauge device_frames; /* their number; some are shorter than a page */
    /* An estimate of the time that paging has cost: waiting, using host pages in place and watching. */
    uint64_t lost_ns;
    uint64_t open_launches; /* open uses that queued work while pages could move */
    /* By place: the bytes of pages that have a packed copy there, the size of those copies, and the frames
     * that hold them. Those are among device_frame_bytes and host_frame_bytes. */
    uint64_t packed_raw_bytes[EBB_PLACE_COUNT], packed_bytes[EBB_PLACE_COUNT], store_bytes[EBB_PLACE_COUNT];
    /* Totals, in raw bytes. Refused ones did not pack well enough. */
    uint64_t bytes_packed, bytes_unpacked, bytes_refused;
    /* The size of the file on the disk, and the raw bytes of the pages that have a copy in it. Those that are
     * nowhere else count as on the host in state_mem and total_mem. */
    ebb_gauge disk_bytes;
    uint64_t disk_raw_bytes;
    uint64_t bytes_to_disk, bytes_from_disk; /* totals, in packed bytes */
    uint64_t disk_capacity_bytes; /* the raw bytes that a stated disk budget has room for; 0 with `auto` */
} ebb_stats;

ebb_status ebb_get_stats(int device, ebb_stats *stats);
/* The same without asking the driver, which may take milliseconds to answer while pages move. It leaves
 * card_free_bytes 0. */
ebb_status ebb_get_counters(int device, ebb_stats *stats);
/* The figures for a program that sizes itself. While the job fits, they are the budget and the part of it
 * that has no frames. While it pages, `free_bytes` is what it can take without thrashing, and `total_bytes`
 * is that more than it holds. What a caller takes of one answer may lower the next. */
ebb_status ebb_memory_info(int device, size_t *free_bytes, size_t *total_bytes);
/* True once the device has been used; until then ebb_get_stats would create its context. */
bool ebb_device_started(int device);
/* Sets every peak to its current value. */
ebb_status ebb_reset_peaks(int device);
/* Zeroes the gauges' `added` and `removed`, and out_of_memory_count. */
ebb_status ebb_reset_totals(int device);

#ifdef __cplusplus
}
#endif
#endif
