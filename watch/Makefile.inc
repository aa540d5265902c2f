## The stand-in for libcuda.so.1. Libtool insists on a SONAME that matches the file, so these link by hand.
watch_handlers = \
	watch/allocations.c watch/attributes.c watch/bounds.c watch/callers.c watch/capture.c watch/chain.c \
	watch/copies.c watch/crossings.c watch/declarations.c watch/endings.c watch/entry_points.c watch/footprint.c \
	watch/forks.c watch/graphs.c watch/harmless.c watch/ipc.c watch/known_kernels.c watch/launches.c \
	watch/pytorch_kernels.c \
	watch/mappings.c watch/origin.c watch/peers.c watch/pools.c watch/queries.c watch/real.c watch/evidence.c \
	watch/replays.c watch/resources.c watch/served.c watch/takeover.c watch/thunks.c watch/use.c
watch_sources = $(watch_handlers) watch/linking.c watch/symbol_table.c os/output.c
watch_headers = \
	watch/bounds.h watch/call.h watch/cuda_abi.h watch/entry_points.def watch/forks.h watch/origin.h \
	watch/chain.h watch/evidence.h \
	watch/real.h watch/symbol_table.h watch/tables.h watch/takeover.h watch/watch.h os/locks.h os/output.h
watch_link = $(CC) $(CFLAGS) $(LDFLAGS) -shared -fPIC -Wl,--no-as-needed

watchdir = $(pkglibdir)
watch_DATA = .libs/libebbtide_watch.so .libs/libebbtide_watch_alias.so

## Only lends its SONAME to the link. At run time that name is a link to the real driver.
watch/second_name.so:
	$(AM_V_CCLD)$(MKDIR_P) watch && $(watch_link) -Wl,-soname,libebbtide_cuda_real.so -o $@ -x c /dev/null

.libs/libebbtide_watch.so: $(watch_sources) $(watch_headers) $(srcdir)/include/ebbtide.h \
		watch/second_name.so libebbtide.la
	$(AM_V_CCLD)$(watch_link) -std=c11 -D_GNU_SOURCE -Wall -Wextra -fvisibility=hidden $(CPPFLAGS) \
		-I$(srcdir) -I$(srcdir)/include -o $@ $(addprefix $(srcdir)/,$(watch_sources)) \
		-Wl,-soname,libcuda.so.1 -Wl,-Bsymbolic \
		-Wl,-z,nodelete -Wl,-rpath,'$$ORIGIN' watch/second_name.so .libs/libebbtide.so -ldl -pthread

## Answers to "libcuda.so", so that a library that opens the driver by that name is watched too.
.libs/libebbtide_watch_alias.so: .libs/libebbtide_watch.so
	$(AM_V_CCLD)$(watch_link) -Wl,-soname,libcuda.so -o $@ .libs/libebbtide_watch.so -x c /dev/null

EXTRA_DIST += $(watch_sources) $(watch_headers)
CLEANFILES += $(watch_DATA) watch/second_name.so
