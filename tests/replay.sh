#!/bin/sh
# ebb-replay as a user meets it. Runs in the build directory.
set -eu
traces=$EBBTIDE_SOURCE_DIR/traces
scratch=$(mktemp -d -p /var/tmp) # /tmp may be a tmpfs, which cannot hold pages
trap 'rm -rf "$scratch"' EXIT

fail() { echo "FAILED: $*" >&2; cat "$scratch/out" >&2; exit 1; }
replay() { bench/ebb-replay "$@" >"$scratch/out" 2>&1 || fail "ebb-replay $*"; }
figure() { sed -n "s/.*\"$1\": \([0-9]*\).*/\1/p" "$scratch/out"; }
refused() {
    words=$1
    shift
    ! bench/ebb-replay "$@" >"$scratch/out" 2>&1 || fail "ebb-replay $* succeeded"
    grep -q -- "$words" "$scratch/out" || fail "ebb-replay $* did not say '$words'"
}

for trace in "$traces"/*.trace.gz; do
    peak=$(gzip -dc "$trace" | awk '$1 == "a" { live += size[$2] = $3; if (live > peak) peak = live }
                                    $1 == "f" { live -= size[$2] } END { printf "%.0f", peak }')
    replay "$trace" --simulate --json --budget $((peak * 103 / 100))
    [ "$(figure peak_live_bytes)" = "$peak" ] || fail "$trace: the peak is $peak"
    [ "$(figure peak_host_bytes)" = 0 ] || fail "$trace needs host pages at 1.03 of its peak"
done

gzip -dc "$traces/llama_generate.trace.gz" | head -n 6000 >"$scratch/start"
replay "$scratch/start" --simulate --verify --json --budget 1GiB
[ "$(figure peak_reserved_bytes)" -le 1073741824 ] || fail "the budget was exceeded"
[ "$(figure bytes_to_host)" -gt 0 ] || fail "nothing was paged"
[ "$(figure verified_words)" -gt 3000 ] || fail "too little was verified"
[ "$(figure peak_disk_bytes)" = 0 ] || fail "a job that fits the host used the disk"

# 120 MiB stay live while half of the blocks are replaced.
awk 'BEGIN { for (i = 0; i < 40; i++) print "a", i, 3145728 + 4096 * i
             for (i = 0; i < 40; i += 2) { print "f", i; print "a", 40 + i, 3145728 } }' >"$scratch/large"
(
    export EBBTIDE_DISK_DIR="$scratch/pages" EBBTIDE_DISK_BUDGET=256MiB
    set -- "$scratch/large" --simulate --verify --json --budget 32MiB --host-budget 16MiB
    replay "$@"
    [ "$(figure peak_disk_bytes)" -gt $((72 << 20)) ] || fail "the overflow is not on the disk"
    [ "$(figure peak_disk_bytes)" -le $((256 << 20)) ] || fail "the disk budget was exceeded"
    [ "$(figure bytes_from_disk)" -gt 0 ] || fail "nothing was read back"
    [ "$(figure verified_words)" = 279 ] || fail "not every word was verified"
    rmdir "$scratch/pages" || fail "a file was left"
    refused 'disk-budget allows it 32.00 MiB' "$@" --disk-budget 32MiB
)

printf 'a 7 10\r\n\n# remark\nf 7\na 7 0' >"$scratch/loose"
replay "$scratch/loose" --simulate --verify
for text in '\0357\0273\0277a 0 8\na 1 9\n' 'a 0 8\ra 1 9\r' '# remark\ra 0 8\r\na 1 9'; do
    printf %b "$text" >"$scratch/saved"
    replay "$scratch/saved" --simulate --json
    [ "$(figure peak_live_bytes)" = 17 ] || fail "$text was misread"
done
printf 'a 0 8\r\n\ra\302\2401 9\r\n' >"$scratch/bad"
refused 'line 3: .* found "a.xc2.xa01 9"' "$scratch/bad" --simulate
printf '\377\376a\0 \0' >"$scratch/bad"
refused UTF-16 "$scratch/bad" --simulate
for line in 'x 1' 'a 1' 'a 1 -5' 'a 0 8' 'f 9' 'a 1 99999999999999999999' 'f 0 0'; do
    printf 'a 0 8\n%s\n' "$line" >"$scratch/bad"
    refused 'line 2' "$scratch/bad" --simulate
done
head -c 5000 "$traces/gpt2_varlen.trace.gz" >"$scratch/cut.gz"
refused 'cut off' "$scratch/cut.gz" --simulate
: >"$scratch/empty"
refused 'no allocations' "$scratch/empty" --simulate
refused 'cannot open' "$scratch/absent" --simulate
refused 'not a size' "$scratch/loose" --simulate --budget lots
for share in 0 -0.5 1.01 71 71% 0,71 nan half ''; do
    refused 'packs-to SHARE needs a number' "$scratch/loose" --predict --packs-to "$share"
done
refused EBB_ERROR_OUT_OF_MEMORY "$scratch/start" --simulate --budget 64MiB --host-budget 64MiB
[ -e /dev/nvidiactl ] || [ -e /dev/dxg ] || refused EBB_ERROR_NO_DRIVER "$scratch/loose"
