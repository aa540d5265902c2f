ACLOCAL_AMFLAGS = -I build-aux
AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir) -I$(top_srcdir)/include $(JEMALLOC_CFLAGS)
# Loading two fields at once would wait for the stores that have just set them, which slows the warm path.
AM_CFLAGS = -std=c11 -Wall -Wextra -pthread -fno-semantic-interposition -ffunction-sections -fno-tree-slp-vectorize

lib_LTLIBRARIES = libebbtide.la
noinst_LTLIBRARIES = libcore.la
bin_PROGRAMS =
noinst_PROGRAMS =
check_PROGRAMS =
TESTS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = CHANGELOG.md LICENSE NOTICE docs ebbtide.map scripts traces

include_HEADERS = include/ebbtide.h
pkginclude_HEADERS = include/ebbtide/jobs.h include/ebbtide/share.h include/ebbtide/takeover.h \
	include/ebbtide/tensor.h include/ebbtide/trace.h
pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = ebbtide.pc
# The version reaches ebb_version as a flag of the compiler, which make does not follow.
api/start.lo: $(srcdir)/python/ebbtide/VERSION

# ---- The library ----

libcore_la_SOURCES = \
	os/locks.c os/locks.h os/output.c os/output.h \
	driver/cuda.c driver/cuda_abi.h driver/cuda_digest_ptx.h driver/cuda_kernels.c driver/cuda_kernels.h \
	driver/cuda_layout.h driver/cuda_pack_ptx.h driver/packed.c driver/packed.h driver/packed_layout.h \
	driver/cuda_loader.c driver/cuda_loader.h driver/driver.h driver/host_route.c \
	driver/host_route.h driver/sim.h driver/sim/card.c driver/sim/contents.c driver/sim/contexts.c \
	driver/sim/host.c driver/sim/internal.h driver/sim/life.c driver/sim/link.c driver/sim/machine.c \
	driver/sim/memory.c driver/sim/packing.c driver/sim/streams.c driver/sim/work.c \
	base/array.h base/error.c base/error.h base/extents.h base/list.h base/numbers.h base/settings.c \
	base/settings.h base/sizes.c base/struct_bytes.h base/threads.h base/variables.c \
	disk/file.c disk/file.h disk/place.c disk/place.h disk/staging.c disk/staging.h \
	alloc/bins.h alloc/budget.c alloc/budget.h alloc/cards.h alloc/copies.h alloc/deferred.c alloc/frames.c alloc/frames.h \
	alloc/heap.c alloc/heap.h alloc/host_arena.c alloc/host_arena.h alloc/host_limits.c alloc/host_limits.h \
	alloc/mode.h alloc/pages.c alloc/pages.h alloc/pinned.c alloc/pinned.h alloc/quarantine.c \
	alloc/quarantine.h alloc/short.c alloc/short.h alloc/slots.c alloc/slots.h alloc/space.c alloc/space.h alloc/store.c \
	alloc/store.h alloc/streams.c alloc/streams.h alloc/tracker.c alloc/tracker.h alloc/types.h alloc/verify.c alloc/verify.h \
	state/counters.c state/counters.h \
	policy/calm.c policy/clean.c policy/clean.h policy/disk.c policy/disk.h \
	policy/forecast.c policy/forecast.h policy/kernels.c \
	policy/operands.c policy/operands.h \
	policy/kernels.h policy/layouts.h policy/laziness.c policy/memory.h policy/outlook.c policy/packing.c \
	policy/packing.h policy/plan.c policy/plan.h policy/policy.c policy/policy.h policy/ranking.c \
	policy/scopes.c policy/scopes.h policy/table.h policy/tuning.h \
	pager/ahead.c pager/compaction.c pager/compaction.h pager/demotion.c pager/demotion.h pager/disk.h \
	pager/disk_buffers.c pager/disk_growth.c pager/disk_size.c pager/disk_wear.c pager/tier_disk.c \
	pager/fills.c pager/fills.h pager/freed.c pager/hold.c pager/hold.h \
	pager/host_copies.c pager/host_copies.h pager/internal.h \
	pager/life.c pager/link.c pager/link.h pager/mapping.c pager/modes.c pager/moves.c pager/moves.h \
	pager/notes.c pager/packing.c pager/packing.h pager/pager.h \
	pager/oversized.c pager/oversized.h pager/culprits.c pager/culprits.h \
	pager/patience.c pager/ranges.c pager/ranges.h pager/requests.c pager/scopes.c pager/settled.c pager/spill.c pager/spill.h \
	pager/starting.c pager/status.c pager/step.c pager/step.h pager/survey.c pager/tier_device.c \
	pager/tier_host.c pager/tier_packed.c pager/tiers.h pager/timings.c pager/timings.h pager/types.h \
	pager/unpack.c pager/unpack.h pager/unpinning.c pager/pinning.h pager/verify.c pager/wait.c \
	jobs/advice.c jobs/advice.h jobs/board.c jobs/cost.c jobs/cost.h jobs/jobs.h jobs/last_words.c \
	jobs/requests.c jobs/shares.c jobs/tenancy.c \
	device/await.c device/await.h device/library.c device/library.h device/listener.h device/messages.c \
	device/messages.h device/meter.c device/meter.h device/thread.c device/thread.h device/visit.c \
	device/visit.h \
	modes/modes.c modes/modes.h modes/peers.c modes/reporting.c modes/switches.c \
	room/disk.c room/giving.c room/limits.c room/moves.c room/neighbours.c room/room.h room/shortage.c room/sleep.c \
	room/trim.c \
	uses/gather.c uses/ops.c uses/origins.c uses/pins.c uses/saved.c uses/uses.c uses/uses.h \
	blocks/allocate.c blocks/blocks.h blocks/free.c blocks/walk.c \
	status/job.c status/offer.c status/reporter.c status/stats.c status/status.h status/summary.c \
	lifecycle/devices.c lifecycle/lifecycle.h lifecycle/primary.c lifecycle/streams.c \
	share/client.c share/export.c share/import.c share/loans.c share/server.c \
	share/share.h share/wire.c share/wire.h \
	tracer/destination.c tracer/durations.c tracer/events.c tracer/format.h tracer/id_table.c \
	tracer/id_table.h tracer/internal.h tracer/names.c tracer/recording.c tracer/sampler.c \
	tracer/stopwatch.c tracer/tracer.h tracer/window.c tracer/writer.c \
	api/allocation.c api/allocation.h api/blocks.c api/jobs.c api/paging.c api/pools.c api/share.c \
	api/start.c api/start.h api/stats.c api/takeover.c api/trace.c api/uses.c \
	tensor/ledger.c tensor/ledger.h tensor/tensor.c
EXTRA_libcore_la_DEPENDENCIES = $(jemalloc_object)
EXTRA_DIST += driver/cuda_digest.cu driver/cuda_pack.cu

libebbtide_la_SOURCES =
libebbtide_la_LIBADD = libcore.la $(JEMALLOC_LIBS)
# nodelete: threads and exit handlers outlive a dlclose. gc-sections: only tests call the verifiers.
libebbtide_la_LDFLAGS = -version-info 0:0:0 -Wl,--version-script=$(srcdir)/ebbtide.map -Wl,-z,nodelete \
	-Wl,-z,defs -Wl,--gc-sections -Wl,-rpath,'$$ORIGIN'
EXTRA_libebbtide_la_DEPENDENCIES = ebbtide.map

if BUNDLE_JEMALLOC
AM_DISTCHECK_CONFIGURE_FLAGS = --with-jemalloc=$(JEMALLOC_PREFIX)
jemallocdir = $(libdir)
jemalloc_DATA = .libs/libjemalloclocal.so.2
jemalloc_object = .libs/libjemalloclocal.so.2
.libs/libjemalloclocal.so.2:
	$(AM_V_GEN)$(MKDIR_P) .libs && cp $(JEMALLOC_PREFIX)/lib/libjemalloclocal.so.2 $@
else
# The archive defines malloc and free too. Only the three functions that the arenas call stay visible.
jemalloc_object = jemalloc-private.o
jemalloc-private.o:
	$(AM_V_GEN)$(CC) -r -nostdlib -u mallocx -o $@.all -l:libjemalloc_pic.a && \
	$(OBJCOPY) -G mallocx -G dallocx -G mallctl $@.all $@ && rm $@.all
endif

include watch/Makefile.inc

# ---- Programs ----
# They hold the library's code, so that a build directory still works on another machine.

LDADD = libcore.la $(JEMALLOC_LIBS)
program_ldflags = -Wl,-rpath,'$$ORIGIN/../.libs:$$ORIGIN/../lib:$$ORIGIN'

reader_sources = replay/script.c replay/script.h
# It is also the benchmark of traces, and the manual runs it from here.
bin_PROGRAMS += bench/ebb-replay
bench_ebb_replay_SOURCES = $(reader_sources) replay/main.c replay/optimum.c replay/passes.c replay/predict.c \
	replay/replay.h replay/stamps.c
bench_ebb_replay_LDADD = $(LDADD) -lz
bench_ebb_replay_LDFLAGS = $(program_ldflags)

EXTRA_DIST += examples/custom_runtime.cu
if HAVE_NVCC
noinst_SCRIPTS = examples/custom_runtime
CLEANFILES += examples/custom_runtime
examples/custom_runtime: examples/custom_runtime.cu include/ebbtide.h libebbtide.la
	$(AM_V_GEN)$(MKDIR_P) examples && \
	$(NVCC) -O2 -arch=compute_75 -I$(srcdir)/include -o $@ $(srcdir)/examples/custom_runtime.cu \
		-L.libs -lebbtide -Xlinker --allow-shlib-undefined,-rpath,'$$ORIGIN/../.libs'
endif

# ---- Tests ----

AM_TESTS_ENVIRONMENT = export EBBTIDE_SOURCE_DIR=$(srcdir);
script_tests = tests/replay.sh tests/install.sh
TESTS += $(script_tests)
EXTRA_DIST += $(script_tests) tests/dlopen.c tests/fuzz.c tests/takeover/relay.c tests/tsan.supp

noinst_PROGRAMS += tests/traced_job
tests_traced_job_LDFLAGS = $(program_ldflags)

if HAVE_CHECK
AM_CPPFLAGS += $(CHECK_CFLAGS)
test_programs = tests/unit tests/conformance tests/model tests/faults tests/packing tests/policy/policy \
	tests/takeover/takeover
noinst_PROGRAMS += $(test_programs)
TESTS += $(test_programs)
machine_sources = tests/machine.c tests/machine.h tests/sim_controls.c tests/sim_controls.h tests/support.h

tests_unit_SOURCES = $(machine_sources) $(reader_sources) tests/spy.c tests/spy.h tests/suites.h tests/unit.c \
	tests/test_allocation.c tests/test_contexts.c tests/test_fills.c tests/test_link.c \
	tests/stderr.h tests/test_machines.c tests/test_neighbours.c tests/test_offer.c tests/test_summary.c \
	tests/test_oversized.c \
	tests/policy/jobs.c tests/policy/jobs.h \
	tests/test_forecast.c tests/test_plan.c tests/test_host_arena.c tests/test_host_limits.c tests/test_misuse.c \
	tests/test_ahead.c tests/test_open.c tests/test_streams.c \
	tests/packing_job.c tests/packing_job.h tests/test_disk.c tests/test_pinning.c tests/test_packing.c tests/test_peers.c \
	tests/test_freed.c tests/test_ranges.c tests/test_scopes.c tests/test_settling.c tests/test_waits.c tests/test_paging.c tests/test_races.c tests/test_refusal.c \
	tests/test_output.c tests/test_settings.c tests/test_share.c tests/test_short_pages.c \
	tests/test_sim.c tests/test_stopped.c tests/test_tensor.c tests/test_tracer.c
tests_unit_LDADD = $(LDADD) $(CHECK_LIBS) -lz
tests_unit_LDFLAGS = $(program_ldflags) -Wl,--wrap=pthread_mutex_trylock

tests_conformance_SOURCES = tests/conformance.c tests/support.h
tests_conformance_LDADD = $(LDADD) $(CHECK_LIBS)
tests_conformance_LDFLAGS = $(program_ldflags)

tests_packing_SOURCES = tests/packing.c tests/packing_samples.c tests/packing_samples.h tests/support.h
tests_packing_LDADD = $(LDADD) $(CHECK_LIBS)
tests_packing_LDFLAGS = $(program_ldflags)

tests_model_SOURCES = $(machine_sources) tests/model.c tests/model.h tests/model_alone.c tests/model_board.c \
	tests/model_device.c tests/model_disk.c tests/model_draws.c tests/model_freed.c tests/model_settling.c tests/model_slots.c
tests_model_LDADD = $(LDADD) $(CHECK_LIBS)
tests_model_LDFLAGS = $(program_ldflags)

tests_policy_policy_SOURCES = tests/policy/main.c tests/policy/jobs.c tests/policy/jobs.h \
	tests/policy/disk.c tests/policy/disk.h tests/policy/loops.c tests/policy/loops.h \
	tests/policy/serving.c tests/policy/serving.h
tests_policy_policy_LDADD = $(LDADD) $(CHECK_LIBS)
tests_policy_policy_LDFLAGS = -Wl,-rpath,'$$ORIGIN/../../.libs'

tests_takeover_takeover_SOURCES = $(machine_sources) $(watch_handlers) tests/takeover/main.c \
	tests/takeover/cards.c tests/takeover/fake_driver.c tests/takeover/fake_driver.h \
	tests/takeover/fake_graphs.c tests/takeover/fake_graphs.h tests/takeover/graphs.c
tests_takeover_takeover_LDADD = $(LDADD) $(CHECK_LIBS)
tests_takeover_takeover_LDFLAGS = -Wl,-rpath,'$$ORIGIN/../../.libs' -Wl,--wrap=dlopen,--wrap=dlsym
EXTRA_tests_takeover_takeover_DEPENDENCIES = tests/takeover/libnccl-relay.so
CLEANFILES += tests/takeover/libnccl-relay.so
tests/takeover/libnccl-relay.so: tests/takeover/relay.c
	$(AM_V_CCLD)$(MKDIR_P) tests/takeover && $(CC) -shared -fPIC -o $@ $(srcdir)/tests/takeover/relay.c

tests_faults_SOURCES = $(machine_sources) tests/faults.c tests/faults_disk.c tests/faults_disk.h \
	tests/packing_job.c tests/packing_job.h
tests_faults_LDADD = $(LDADD) $(CHECK_LIBS)
tests_faults_LDFLAGS = $(program_ldflags) \
	-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=pread,--wrap=pwrite,--wrap=fallocate
endif
