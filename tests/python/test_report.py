"""`ebbtide report` and `ebbtide plan`, on traces of tests/traced_job.c."""

import csv
import gzip
import io
import json
import os
import re
import shutil
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import BUILD, RECORDED_TRACES, REPLAY, ebbtide, output, refusal

from ebbtide.report.trace import PHASES, Event, read_trace

MIB = 1 << 20
AWKWARD_NAME = "=1+1 [bold]</script><img src=x>\x1b[2J"
SHOWN_NAME = "=1+1 [bold]</script><img src=x>\\x1b[2J"


def record(path: Path, budget: str, steps: int, *more: str) -> Path:
    job = BUILD / "tests" / "traced_job"
    subprocess.run([job, path, budget, str(steps), *more], check="kill" not in more)
    return path


@pytest.fixture(scope="module")
def resident(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return record(tmp_path_factory.mktemp("traces") / "job.trace", "1GiB", 12)


@pytest.fixture(scope="module")
def paged(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return record(tmp_path_factory.mktemp("traces") / "paged.trace", "100MiB", 12)


def test_the_peak_and_its_parts_follow_from_the_shapes(resident: Path) -> None:
    summary = json.loads(output("report", resident, "--json"))
    peak = summary["peak"]
    assert (peak["live_bytes"], peak["name"], peak["module"]) == (200 * MIB, AWKWARD_NAME, "layers.7")
    kinds = {row["name"]: row["bytes"] // MIB for row in peak["by_kind"]}
    assert kinds == {"activations": 128, "parameters": 64, "gradients": 8}
    linear = summary["by_op"][0]
    assert (linear["name"], linear["calls"], linear["rise_bytes"]) == ("linear", 96, 16 * MIB)
    assert linear["device_ns"] == pytest.approx(96e6, rel=0.01)
    assert summary["complete"] and summary["simulated"] and summary["bytes_to_host"] == 0


def test_the_shipped_trace_opens() -> None:
    shipped = RECORDED_TRACES / "training.trace.gz"
    summary = json.loads(output("report", shipped, "--json"))
    kinds = {row["name"]: row["bytes"] for row in summary["peak"]["by_kind"]}
    assert kinds["parameters"] == pytest.approx(4 * 1.36e9, rel=0.01)
    assert kinds["optimizer state"] == pytest.approx(2 * kinds["parameters"], rel=0.001)
    assert summary["peak"]["live_bytes"] == max(row["peak_live_bytes"] for row in summary["by_op"])


def test_names_stay_text(resident: Path) -> None:
    text = output("report", resident)
    assert SHOWN_NAME in text and "\x1b" not in text
    rows = list(csv.DictReader(io.StringIO(output("report", resident, "--csv"))))
    assert len(rows) == 12 * 24
    assert (rows[8]["name"], int(rows[8]["peak_live_bytes"])) == (f"'{SHOWN_NAME}", 200 * MIB)
    events = json.loads(output("report", resident, "--perfetto"))["traceEvents"]
    assert sum(event["name"] == AWKWARD_NAME for event in events) == 96


def renamed(trace: Path, name: str, to: Path) -> Path:
    """The same trace, with `name` for every op and module. Its first chunk holds all the names."""
    data = trace.read_bytes()
    kind, size, _ = struct.unpack_from("<IIQ", data, 24)
    names = (name.encode() + b"\0") * len(data[40 : 40 + size].strip(b"\0").split(b"\0"))
    names += bytes(-len(names) % 8)
    checksum = sum(word for (word,) in struct.iter_unpack("<Q", names)) + (len(names) << 32 | kind)
    to.write_bytes(
        data[:24] + struct.pack("<IIQ", kind, len(names), checksum % 2**64) + names + data[40 + size :]
    )
    return to


def test_no_output_carries_a_control_character(resident: Path, tmp_path: Path) -> None:
    name, shown = "\t=é\r\n\a\x7f\x9b\u202e\u2028", r"\t=é\r\n\x07\x7f\x9b\u202e\u2028"
    trace = renamed(resident, name, tmp_path / "job\x1b[2J")
    texts = {form: output("report", trace, f"--{form}", "-") for form in ("csv", "json", "perfetto", "html")}
    texts["terminal"] = output("report", trace, "--html")
    texts["error"] = refusal("report", trace, "--device", "1")
    assert [form for form, text in texts.items() if not text.replace("\n", "").isprintable()] == []
    rows = list(csv.DictReader(texts["csv"].splitlines()))
    assert len(rows) == 12 * 24 and {(row["name"], row["module"]) for row in rows} == {(shown, shown)}
    page = json.loads(texts["html"].split('type="application/json">')[1].split("</script>")[0])
    assert (page["ops"][0]["name"], page["summary"]["file"]) == (shown, r"job\x1b[2J")
    assert f"in {shown} (backward) of {shown}" in texts["terminal"]
    assert json.loads(texts["json"])["peak"]["name"] == name


def in_browser(trace: Path, directory: Path, script: str, width: int = 1280) -> str:
    """The page's elements, after its own script and then this one have run."""
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if not browser:
        pytest.skip("there is no Chromium here")
    page = directory / "page.html"
    output("report", trace, "--html", page)
    page.write_text(page.read_text() + f"<script>{script}</script>")
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", f"--user-data-dir={directory}"]
    shown = subprocess.run(
        [browser, *flags, f"--window-size={width},800", "--dump-dom", page.as_uri()],
        capture_output=True,
        text=True,
    ).stdout
    return shown[: shown.index('<script id="data"')].replace("<wbr>", "")


def test_the_page_draws_itself_in_a_browser(paged: Path, tmp_path: Path) -> None:
    body = in_browser(paged, tmp_path, "document.querySelectorAll('#ops th button')[0].click()")
    assert body.count("<svg") == 4 and "<b>200 MiB</b>" in body and "24 of 24 rows" in body
    first_row = body[body.index('<table id="ops">') :].split("<tbody>")[1].split("</tr>")[0]
    assert ">=1+1 [bold]&lt;/script&gt;&lt;img src=x&gt;" in first_row


@pytest.mark.parametrize("width", [1024, 1280])
def test_the_page_clips_nothing_on_a_laptop_and_explains_each_state(tmp_path: Path, width: int) -> None:
    script = """
    const all = selector => [...document.querySelectorAll(selector)];
    byId("notes").textContent = JSON.stringify({
      width: outerWidth,
      clipped: all("html, .scroll, td, th, .legend").filter(e => e.scrollWidth > e.clientWidth).length,
      longest: Math.max(...all("#ops td").map(cell => cell.innerText.length)),
      states: all("#by_state .legend > span").map(entry => [...entry.children].map(e => e.textContent)),
    })"""
    body = in_browser(RECORDED_TRACES / "training.trace.gz", tmp_path, script, width)
    found = json.loads(body.split('<p id="notes">')[1].split("</p>")[0])
    assert (found["width"], found["clipped"]) == (width, 0) and found["longest"] > 40
    meanings = {state: meaning for state, _, meaning in found["states"]}
    assert list(meanings) == ["HOLD", "HOLD_AFTER_FWD", "HOLD_AFTER_BWD", "COMPUTE"]
    assert all(meanings.values()) and "forward" in meanings["HOLD_AFTER_FWD"]


def test_a_plans_step_has_all_the_micro_batches_of_an_update() -> None:
    """This trace marks each forward pass. It has three to an update, and an evaluation."""
    trace = RECORDED_TRACES / "trainer.trace.gz"
    read = read_trace(trace)
    updating = read.ops["phase"] == PHASES.index("optimizer")
    update_ends_ns = read.ops["start_ns"][updating & ~np.append(updating[1:], False)]
    later_ns = np.diff(update_ends_ns)[(len(update_ends_ns) - 1) // 2 :].mean()
    plan = json.loads(output("plan", trace, "--json", "--budget=64GiB"))
    assert plan["steps"] in (len(update_ends_ns), len(update_ends_ns) + 1)
    assert plan["recorded_ns"] == pytest.approx(later_ns, rel=0.1)
    by_marks = subprocess.run([REPLAY, trace, "--predict", "--json"], capture_output=True, check=True)
    assert plan["resident_ns"] > 3 * json.loads(by_marks.stdout)["predicted_step_ns"]


def test_a_killed_run_leaves_a_trace_that_opens(tmp_path: Path) -> None:
    killed = record(tmp_path / "killed.trace", "1GiB", 50, "kill")
    summary = json.loads(output("report", killed, "--json"))
    assert not summary["complete"] and summary["ops"] > 40 * 24
    assert summary["peak"]["live_bytes"] == 200 * MIB


def test_every_output_of_a_cut_off_trace_says_so(resident: Path, tmp_path: Path) -> None:
    cut = tmp_path / "cut"
    cut.write_bytes(resident.read_bytes()[:-16])
    for trace, complete in [(resident, True), (cut, False)]:
        plan = ebbtide("plan", trace, "--budget=1GiB", "--json")
        assert json.loads(plan.stdout)["complete"] is complete
        texts = [
            plan.stderr,
            output("plan", trace, "--budget=1GiB"),
            ebbtide("report", trace, "--csv").stderr,
        ]
        assert ["The trace is cut off" in text for text in texts] == [not complete] * 3


def test_a_plan_says_that_the_run_was_out_of_memory(tmp_path: Path) -> None:
    job = [BUILD / "tests" / "traced_job", tmp_path / "job", "100MiB", "1"]
    subprocess.run(job, env={**os.environ, "EBBTIDE_HOST_BUDGET": "0"}, capture_output=True)
    plan = ebbtide("plan", tmp_path / "job", "--budget=1GiB", "--json")
    assert json.loads(plan.stdout)["refused_bytes"] == [16 * MIB] and "ran out of memory" in plan.stderr


def test_bad_files_are_refused_by_name(resident: Path, tmp_path: Path) -> None:
    data, bad = resident.read_bytes(), tmp_path / "bad"
    for contents, words in [
        (b"a 0 512\n", "not a trace"),
        (data[:12], "cut off"),
        (data[:24], "no allocations"),
        (data[:8] + b"\x09" + data[9:], "version 9"),
        (data[:500] + b"damage" + data[506:], "corrupt"),
        (gzip.compress(data)[:900], "cut off"),
    ]:
        bad.write_bytes(contents)
        assert words in refusal("report", bad)


def test_a_missing_trace_points_to_its_ranks(tmp_path: Path) -> None:
    (tmp_path / "job[1]**.rank0").touch()
    assert "as " + str(tmp_path / "job[1]**.rank0") in refusal("report", tmp_path / "job[1]**")


def test_a_refused_output_leaves_every_file_as_it_was(resident: Path, tmp_path: Path) -> None:
    trace, other, earlier = tmp_path / "trace.png", tmp_path / "other.png", tmp_path / "earlier.html"
    files = {trace: resident.read_bytes(), other: gzip.compress(resident.read_bytes()), earlier: b"earlier"}
    for path, contents in files.items():
        path.write_bytes(contents)
    for name, words in [
        (trace, "the trace itself"),
        (other, "is a trace"),
        (tmp_path, "name of a file"),
        ("", "name of a file"),
        (tmp_path / "missing" / "out.png", "no directory"),
    ]:
        assert words in refusal("report", trace, "--html", earlier, "--csv", name)
        assert words in refusal("plan", trace, "--plot", name)
    assert "two outputs" in refusal("report", trace, "--html", earlier, "--csv", earlier)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == files


def test_an_output_may_be_a_device(resident: Path) -> None:
    assert output("report", resident, "--csv", "/dev/stdout", "--json", "/dev/null").startswith("index,name,")


def test_a_name_need_not_fit_the_terminal(resident: Path, tmp_path: Path) -> None:
    trace = shutil.copy(resident, tmp_path / "größe")
    assert "gr\\xf6\\xdfe.html" in output("report", trace, "--html", PYTHONIOENCODING="ascii")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--budget", "8"], '--budget: "8" is 8 B'),
        (["--budget", "8", "GB"], "write 8GB"),
        (["--budget", "\udcff"], "is not a size"),
        (["--host-budget", "1,5G"], "--host-budget: "),
        (["--host-budget", "64"], '--host-budget: "64" is 64 B'),
        (["--link", "100Gb/s"], "Write 12.5GB if you mean bits, or 100GB if you mean bytes"),
        (["--link", "100 Gbps"], "Write 12.5GB if you mean bits"),
        (["--link", "100Gbit/s"], "is in bits, and the rate is in bytes a second; write 12.5GB"),
        (["--link", "100", "Gbps"], "a size is one word"),
        (["--link", "55"], '--link: "55" is 55 bytes a second'),
        (["--link", "12,5GB/s"], '--link: "12,5GB/s" is ambiguous'),
        (["--link", ""], '--link: "" is not a size'),
        *[
            ([f"--packs-to={text}"], f'--packs-to: "{text}" is not a share above 0 and up to 1')
            for text in ("0", "71", "101%", "0,71", "nan", "")
        ],
    ],
)
def test_a_plan_names_a_bad_option_before_it_reads_the_trace(words: list[str], message: str) -> None:
    assert message in refusal("plan", "no-such-trace", *words)


def test_a_plan_refuses_a_pipe(tmp_path: Path) -> None:
    os.mkfifo(tmp_path / "pipe")
    assert "is a pipe" in refusal("plan", tmp_path / "pipe")


def test_a_plan_takes_sizes_as_it_prints_them(resident: Path) -> None:
    plan = json.loads(output("plan", resident, "--json", "--budget", "1.00 GiB", "--link", "12 GB/s"))
    assert (plan["budgets"][0]["budget_bytes"], plan["link_bytes_per_s"]) == (1024 * MIB, 12e9)


@pytest.mark.parametrize(
    "text", ["100GB", " 100 GBps\r", "100\xa0GB / S", "100 GByte/sec", "100Gb", "100 gb"]
)
def test_a_link_is_in_bytes_and_a_small_b_is_remarked(resident: Path, text: str) -> None:
    result = ebbtide("plan", resident, "--json", "--budget=1GiB", "--host-budget=Auto", "--link", text)
    assert json.loads(result.stdout)["link_bytes_per_s"] == 100e9
    remark = (
        f'ebbtide: --link: "{text}" is read as bytes a second, not bits. '
        "Write 12.5GB if you mean bits, or 100GB if you mean bytes.\n"
    )
    assert result.stderr == (remark if text.endswith("b") else "")


def test_the_replay_remarks_a_small_b_too(resident: Path) -> None:
    bits, clean = (
        subprocess.run([REPLAY, resident, "--predict", "--link", text], capture_output=True, text=True)
        for text in ("100Gb", "100GB")
    )
    assert "read as bytes" in bits.stderr and (bits.stdout, "") == (clean.stdout, clean.stderr)


def test_a_budget_past_any_card_plans_like_one_that_fits(resident: Path) -> None:
    vast, roomy = json.loads(output("plan", resident, "--json", "--budget=4096PiB", "--budget=1GiB"))[
        "budgets"
    ]
    assert vast["predicted_ns"] == pytest.approx(roomy["predicted_ns"], rel=0.05)


def test_a_trace_may_be_named_like_a_unit(
    resident: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    shutil.copy(resident, tmp_path / "t")
    monkeypatch.chdir(tmp_path)
    plan = json.loads(output("plan", "--json", "--budget=1GiB", "--host-budget", "0", "t"))
    assert plan["host_budget_bytes"] == 0


def test_a_plan_is_plotted(resident: Path, tmp_path: Path) -> None:
    pytest.importorskip("matplotlib")
    assert "cannot be a .txt" in refusal("plan", resident, "--plot", tmp_path / "plan.txt")
    output("plan", resident, "--budget=1GiB", "--plot", tmp_path / "plan.PNG")
    assert (tmp_path / "plan.PNG").read_bytes().startswith(b"\x89PNG")
    output("plan", resident, "--budget=1GiB", "--plot", tmp_path / "bare")
    assert (tmp_path / "bare.png").read_bytes() == (tmp_path / "plan.PNG").read_bytes()


def test_a_plan_predicts_what_the_job_then_takes(resident: Path, paged: Path) -> None:
    budgets = ["--budget=1GiB", "--budget=100MiB", "--budget=8MiB"]
    plan = json.loads(output("plan", resident, "--json", "--host-budget=160MiB", *budgets))
    roomy, tight, hopeless = (row["predicted_ns"] for row in plan["budgets"])
    assert plan["unit"] == "step" and 200 * MIB <= plan["resident_budget_bytes"] <= 206 * MIB
    assert roomy == pytest.approx(24e6, rel=0.02) and hopeless is None
    smallest = plan["smallest_budget_bytes"]
    again = json.loads(output("plan", resident, "--json", "--host-budget=160MiB", f"--budget={smallest}"))
    assert smallest <= 56 * MIB and again["budgets"][0]["predicted_ns"] > tight
    taken = json.loads(output("plan", paged, "--json", "--budget=1GiB"))["recorded_ns"]
    assert tight == pytest.approx(taken, rel=0.2)
    assert "slowdown" in output("plan", resident)


@pytest.mark.parametrize("moves", ["1", "0"])  # without moves, the link is never measured
def test_a_run_on_host_pages_plans_like_one_that_fit(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, moves: str
) -> None:
    fitted = record(tmp_path / "fit.trace", "4GiB", 24, "solve", "1")
    monkeypatch.setenv("EBBTIDE_MOVES", moves)
    paged = record(tmp_path / "paged.trace", "1200MiB", 24, "solve", "1")
    budgets = ["--budget=4GiB", "--budget=1600MiB", "--budget=1200MiB"]
    expected, found = (json.loads(output("plan", trace, "--json", *budgets)) for trace in (fitted, paged))
    times = [[row["predicted_ns"] for row in plan["budgets"]] for plan in (expected, found)]
    assert times[1] == pytest.approx(times[0], rel=0.2)
    assert times[1][-1] == pytest.approx(found["recorded_ns"], rel=0.2)
    assert found["recorded_paging"] and not expected["recorded_paging"]


@pytest.mark.parametrize("moves", ["1", "0"])
@pytest.mark.parametrize("passes", [10, 60])
def test_a_kernel_that_was_slow_on_host_pages_keeps_its_time(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, moves: str, passes: int
) -> None:
    monkeypatch.setenv("EBBTIDE_MOVES", moves)
    paged = record(tmp_path / "paged.trace", "1200MiB", 12, "solve", str(passes))
    plan = json.loads(output("plan", paged, "--json", "--budget=4GiB", "--budget=1200MiB"))
    assert [row["predicted_ns"] for row in plan["budgets"]] == pytest.approx(
        [plan["recorded_ns"]] * 2, rel=0.2
    )


def test_the_offline_optimum_follows_from_the_shapes(resident: Path) -> None:
    # With room for one activation alone, a step fetches each layer's weights. Of the activations and the
    # gradients it fetches all but what is needed next: nearly 8 x (8 + 16 + 8) MiB.
    for budget, least_mib, most_mib in [("16MiB", 224, 256), ("200MiB", 0, 0)]:
        figures = subprocess.check_output([REPLAY, resident, "--predict", "--json", "--budget", budget])
        assert least_mib * MIB <= json.loads(figures)["optimal_step_bytes_to_device"] <= most_mib * MIB


def decode(path: Path, packs_to: str, **variables: str) -> subprocess.CompletedProcess[str]:
    """Reads 3200 MiB of weights 60 times in a budget of 2 GiB."""
    return subprocess.run(
        [BUILD / "tests" / "traced_job", path, "2GiB", "60", "decode", packs_to],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        check=True,
    )


def test_a_trace_follows_both_stores(tmp_path: Path) -> None:
    host_raw, host, device_raw, device = map(int, decode(tmp_path / "t", "0.7").stdout.split())
    trace = read_trace(tmp_path / "t")
    events = trace.events[trace.events["kind"] == Event.PACKED]
    assert Event.PACKED == 11 and set(events["flags"]) == {0, 1}
    peaks = json.loads(output("report", tmp_path / "t", "--json"))["peak_packed"]
    text = output("report", tmp_path / "t")
    for flags, place, raw_bytes, packed_bytes in (0, "cpu", host_raw, host), (1, "cuda", device_raw, device):
        there = events[events["flags"] == flags]
        assert (there["subject"][-1], there["value"][-1]) == (raw_bytes, packed_bytes)
        assert np.diff(there["value"].astype(np.int64)).all()
        assert peaks[place]["raw_bytes"] == there["subject"].max()
        assert peaks[place]["bytes"] == pytest.approx(0.7 * peaks[place]["raw_bytes"], rel=0.05)
    assert "Packed on the host: at most " in text and "Packed on the device: at most " in text
    assert device < 2048 * MIB < device_raw
    assert trace.ops["model_bytes"].min() == trace.ops["live_bytes"].max() == 3200 * MIB


def test_the_page_shows_what_was_packed(tmp_path: Path) -> None:
    decode(tmp_path / "t", "0.7")
    body = in_browser(tmp_path / "t", tmp_path, "")
    assert "packed on the host" in body and "packed on the device" in body


def test_the_page_shows_what_went_to_the_disk(tmp_path: Path) -> None:
    decode(tmp_path / "t", "0.7", EBBTIDE_HOST_BUDGET="128MiB", EBBTIDE_DISK_BUDGET="4GiB")
    assert re.search(r"[\d.]+ GiB</b>read from the disk", in_browser(tmp_path / "t", tmp_path, ""))


def test_the_summary_says_how_well_pages_packed(tmp_path: Path) -> None:
    size = r"[\d.]+ [MG]iB"
    said = decode(tmp_path / "t", "0.5").stderr
    assert re.search(rf"^ebbtide: packed {size} to 0\.50 of that size, and unpacked {size}\.$", said, re.M)


@pytest.mark.parametrize(("packs_to", "setting"), [("1", "on"), ("0.7", "off")])
def test_a_job_that_packed_nothing_reports_nothing_packed(
    tmp_path: Path, packs_to: str, setting: str
) -> None:
    ran = decode(tmp_path / "t", packs_to, EBBTIDE_PACKING=setting)
    assert ran.stdout.split() == ["0"] * 4 and "ebbtide: packed" not in ran.stderr
    assert json.loads(output("report", tmp_path / "t", "--json"))["peak_packed"] == {}
    assert "Packed on" not in output("report", tmp_path / "t")
    assert json.loads(output("plan", tmp_path / "t", "--json", "--budget=2GiB"))["packs_to"] == 1


def test_a_plan_packs_as_recorded_or_as_it_is_told(tmp_path: Path) -> None:
    decode(tmp_path / "t", "0.7")
    words = ("plan", tmp_path / "t", "--budget=2GiB", "--link=12GB")
    recorded, half, raw = (
        json.loads(output(*words, "--json", *more)) for more in ([], ["--packs-to", " 50%"], ["--packs-to=1"])
    )
    assert recorded["packs_to"] == pytest.approx(0.7, abs=0.02)
    assert (half["packs_to"], raw["packs_to"]) == (0.5, 1)
    rows = [plan["budgets"][0] for plan in (half, recorded, raw)]
    assert [row["bytes_packed"] > 0 for row in rows] == [True, True, False]
    assert rows[0]["bytes_to_device"] < rows[1]["bytes_to_device"] < rows[2]["bytes_to_device"]
    assert rows[1]["predicted_ns"] == pytest.approx(recorded["recorded_ns"], rel=0.2)
    assert "taken to pack to 0.50 of their size" in output(*words, "--packs-to=0.5")
    assert "taken not to pack" in output(*words, "--packs-to=100%")
    table = output(*words, "--budget=8GiB", "--packs-to=0.5")
    assert re.findall(r"([28])\.00 GiB .*\b(yes|no)\b", table) == [("8", "no"), ("2", "yes")]
    assert "Smallest budget without paging: 3.12" not in table and "Peak live: 3.13 GiB" in table


def test_the_replay_packs_only_if_it_is_told_to(tmp_path: Path) -> None:
    decode(tmp_path / "t", "0.7")
    command = [REPLAY, tmp_path / "t", "--predict", "--json", "--budget=2GiB", "--link=12GB"]
    raw, packed = (json.loads(subprocess.check_output(command + more)) for more in ([], ["--packs-to=0.5"]))
    assert raw["bytes_packed"] == raw["step_bytes_unpacked"] == 0
    assert raw["step_bytes_to_device"] >= (3200 - 2048) * MIB
    assert packed["step_bytes_unpacked"] >= (3200 - 2048) * MIB and packed["step_bytes_to_device"] == 0
