import io
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_array_equal

import symham as sh
from symham.errors import FileError, InputError
from symham.tables.data import read_samples, read_states, read_trajectories

QP = sp.symbols("q p")
STATES = [[0.5, -1.25], [2, 1e-3]]


@pytest.fixture
def saved(tmp_path):
    def save(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


AS_PEOPLE_SAVE_IT = {
    "clean": "q,p\n0.5,-1.25\n2,1e-3\n",
    "tabs": "q\tp\n0.5\t-1.25\n2\t1e-3",
    "aligned": "    q      p\n  0.5  -1.25\n    2 \t 1e-3  \n",
    "semicolons": "q;p\n0,5;-1,25\n2;1E-03\n",
    "semicolons and points": "q;p\n0.5;-1.25\n2;0.001\n",
    "quoted decimal commas": '"q","p"\n"0,5","-1,25"\n"2","0,001"\n',
    "tabs and decimal commas": "q\tp\n0,5\t-1,25\n2\t0,001\n",
    "windows": "\ufeffq,p\r\n0.5,-1.25\r\n2,1e-3\r\n",
    "old mac": "q,p\r0.5,-1.25\r2,1e-3\r",
    "titles": "Run 7: q and p\n2024,3\n\n# q, p\nq,p\n0.5,-1.25\n2,1e-3\n",
    "excel hint": "sep=;\nq;p\n0,5;-1,25\n2;0,001\n",
    "savetxt": "# q p\n5.0e-01 -1.25e+00\n2.0e+00 1.0e-03\n",
    "comment below the header": "q,p\n# q,p in SI\n0.5,-1.25\n# pause\n2,1e-3\n",
    "blank rows": "\nq,p\n\n0.5,-1.25\n,\n  \n2,1e-3\n,\n\n",
    "spaces": " q , p \n 0.5 , -1.25 \n2,\xa01e-3\n",
    "case": "Q,P\n0.5,-1.25\n2,1e-3\n",
    "units": "q [m],P (kg m/s)\n0.5,-1.25\n2,1e-3\n",
    "units between spaces": "q [m] p [kg m/s]\n0.5 -1.25\n2 1e-3\n",
    "extra columns": ',note,p,q,more\n0,"a, #1",-1.25,0.5,x\n1,"two\nlines",1e-3,2\n',
    "numbered rows": "#,q,p\n1,0.5,-1.25\n2,2,1e-3\n",
    "trailing delimiters": "q,p\n0.5,-1.25,\n2,1e-3,,\n",
    "typeset minus and fortran": "q,p\n+.5,\u22121.25\n2.,1.0D-03\n",
    "short rows": "q\tp\tv\ta\n0.5\t-1.25\n2\t1e-3\t\t7\n",
    "a blank between spaces": "x    q    p      y\n1    0.5  -1.25\n     2    1e-3   4\n",
    "absent cells between spaces": "q p v a\n0.5 -1.25\n2 1e-3 7\n",
    "a logger's padding": "q,p\n0.5,-1.25\n2,1e-3\n\0\0\0",
    "a remark between spaces": "q p note\n0.5 -1.25\n2 1e-3 late\n",
    "rubbish in unused columns": "q,p,t,trajectory,q_dot,q_dot\n0.5,-1.25,noon,,#REF!,\n2,1e-3\n",
    "latin-1 in a unit": b"q [\xb5m],p\n0.5,-1.25\n2,1e-3\n",
}


@pytest.mark.parametrize("form", AS_PEOPLE_SAVE_IT)
def test_every_form_gives_the_same_numbers(saved, form):
    assert_array_equal(read_states(saved(AS_PEOPLE_SAVE_IT[form]), QP), STATES)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("# title\nq,x\n1,2\n", "line 2: no column named 'p'. The columns are 'q', 'x'"),
        ("a;b\n1;2\n", "line 1: no column named 'q', 'p'. The columns are 'a', 'b'"),
        ("q,p\n1,2\n\n# c\n,4\n", "line 5, column 'q': the cell is empty"),
        ("q,p\n1,2\n3,\n", "line 3, column 'p': the cell is empty"),
        ("q,p\n1,2\n3,oops\n", "line 3, column 'p': 'oops' is not a finite number"),
        ("q,p\n1,2\n3,nan\n", "line 3, column 'p': 'nan' is not"),
        ("q,p\n1,2\n3,1e999\n", "line 3, column 'p'"),
        ("q,p\n1,True\n3,False\n", "line 2, column 'p'"),
        ("q,p\n1,2\n#N/A,3\n", "line 3, column 'q': '#N/A'"),
        ("q,p\n1,2\nq,p\n3,4\n", "line 3, column 'q'"),
        ('q,p,note\n1,2,"a\nb"\n3,x,c\n', "line 4, column 'p'"),
        ("q,p\n0,5,1,5\n", "line 2: 4 cells under 2 headings"),
        ("q,p\n1,2\n\n3,4,5\n", "line 4: 3 cells under 2 headings"),
        ("q p x\n1 2 3\n4.125  5\n", "line 3: the row lacks a cell"),
        ("x,q,p\n1,2,3\n4,5\n", "line 3, column 'p': the cell is empty"),
        ("q   p   x\n1   2   3\n    5   6\n", "line 3, column 'q': the cell is empty"),
        ("q;p\n98;1\n1.025;2\n", "line 3, column 'q': '1.025' .* --decimal"),
        ("q;p\n980;0.1\n1.020;0.2\n", "line 3, column 'q': '1.020' .* --decimal"),
        ("q;p\n980;1\n1,020;2\n", "line 3, column 'q': '1,020' .* --decimal"),
        ("q;p;x\n1.020;1.250;0,5\n", "line 2, column 'q': '1.020' .* --decimal"),
        pytest.param("q;p\n" + "98;1\n" * 3000 + "1.020;2\n", "line 3002, .* --decimal", id="late"),
        ('q,p\n1,2\n"3,4\n5,6\n', "line 3: a quotation mark"),
        ("q\tp\n1,234\t2\n", "line 2, column 'q': '1,234' .* --decimal"),
        ("q;p\n1,5;2,5\n1.234;2\n", "line 3, column 'q': '1.234' .* --decimal"),
        ("q,p,p\n1,2,3\n", "column 2 .* and 3 .* could be p"),
        ("q,p\n", "no rows of data"),
        ("1,2\n3,4\n", "no header"),
        ("", "no header"),
        ("q,p\n1,2\n".encode("utf-16"), "--encoding utf-16"),
    ],
)
def test_a_fault_is_named_with_its_place(saved, content, message):
    with pytest.raises(FileError, match=rf"data\.csv.*{message}"):
        read_states(saved(content), QP)


def test_options_settle_what_a_file_leaves_open(saved):
    path = saved("q\tp\n1,234\t2\n")
    assert_array_equal(read_states(path, QP, decimal="."), [[1234, 2]])
    assert_array_equal(read_states(path, QP, decimal=","), [[1.234, 2]])
    assert_array_equal(read_states(saved("q,p\n1,2\n".encode("utf-16")), QP, encoding="utf-16"), [[1, 2]])


def test_every_bit_of_a_float_is_read(tmp_path):
    z = np.random.default_rng(0).normal(size=(500, 2)) * 10.0 ** np.arange(-250, 250)[:, None]
    np.savetxt(tmp_path / "z.txt", z, header="q p")
    assert_array_equal(read_states(tmp_path / "z.txt", QP), z)


def test_case_is_ignored_only_where_that_is_unambiguous(saved):
    assert_array_equal(read_states(saved("Q [m],q\n1,2\n"), ["q", "Q"]), [[2, 1]])
    with pytest.raises(FileError, match="no column named 'Q'"):
        read_states(saved("q,x\n1,2\n"), ["q", "Q"])
    with pytest.raises(FileError, match="could be ab or AB"):
        read_states(saved("Ab,x\n1,2\n"), ["ab", "AB"])


def test_columns_map_other_names(saved):
    path = saved("Angle [rad],q,p\n1,2,3\n")
    assert_array_equal(read_states(path, QP, {"angle": QP[0]}), [[1, 3]])
    assert_array_equal(read_states(path, QP, {"q": "Angle"}), [[1, 3]])
    assert_array_equal(read_states(path, QP, {"q": "p", "p": "q"}), [[3, 2]])
    with pytest.raises(InputError, match="names none of q, p"):
        read_states(path, QP, {"Angle": "x"})


def test_a_row_of_units_is_passed_over_aloud(saved):
    with pytest.warns(UserWarning, match="line 2: .* units"):
        assert_array_equal(read_states(saved("q,p\nm,[1/s]\n1,2\n"), QP), [[1, 2]])
    with pytest.raises(FileError, match="line 2, column 'q'"):
        read_states(saved("q,p\nNaN,NaN\n1,2\n"), QP)


def test_thousands_are_read_where_they_cannot_be_decimals(saved):
    assert_array_equal(
        read_states(saved("q;p\n1.234,5;2 000,25\n0,5;1\n"), QP), [[1234.5, 2000.25], [0.5, 1]]
    )


def test_a_column_that_proves_its_thousands_is_read(saved):
    path = saved("q;p\n1.250;980\n1.234.567;1.020,5\n12;1.100\n")
    assert_array_equal(read_states(path, QP), [[1250, 980], [1234567, 1020.5], [12, 1100]])
    assert_array_equal(read_states(saved("q;p\n1.250;0.500\n2;3.125\n"), QP), [[1.25, 0.5], [2, 3.125]])
    with pytest.warns(UserWarning, match="'1.250' is taken to mark decimals"):
        assert_array_equal(read_states(saved("q;p\n1.250;2.500\n"), QP), [[1.25, 2.5]])


@pytest.mark.parametrize("text", ["q;p\n980;1.255\n1.020;2\n", "q\tp\n980\t1,255\n1,020\t2\n"])
def test_a_zero_that_whole_numbers_lack_shows_thousands(saved, text):
    with pytest.warns(UserWarning, match="line 3.* thousands"):
        assert_array_equal(read_states(saved(text), QP), [[980, 1255], [1020, 2]])


@pytest.mark.parametrize(
    "headings",
    ["time [s],T [K]", "Time,T", "t,T", "t [ms],time", "time_s,T", "time,t (°C)", "T [s],Temp", "T,a"],
)
def test_the_time_is_told_from_a_temperature(saved, headings):
    [(t, _)] = read_trajectories(saved(f"q,p,{headings}\n1,2,0,293\n3,4,1,294\n"), QP)
    assert_array_equal(t, [0, 1])


@pytest.mark.parametrize("headings", ["x,T [K]", "x,T (N m)", "timestamp,T", "seconds,T", "x,t [°C]"])
def test_another_quantity_never_stands_in_for_the_time(saved, headings):
    with pytest.raises(FileError, match="no column named 't'"):
        read_trajectories(saved(f"q,p,{headings}\n1,2,0,293\n3,4,1,294\n"), QP)


def test_a_voltage_is_not_taken_for_the_velocity(saved):
    system = SimpleNamespace(coordinates=["x", "v"], positions=["x"])
    widths = [read_trajectories(saved(f"t,{x},V\n0,1,2\n1,3,4\n"), system)[0][1].shape[1] for x in "xX"]
    assert widths == [1, 2]


@pytest.mark.parametrize(
    "labels", [("Run A", "run  a"), ("caf\xe9", "cafe\u0301"), ("1", "1.0"), ("a b", "a\xa0b\u200b")]
)
def test_a_label_typed_twice_is_one_run_unless_the_times_show_two(saved, labels):
    rows = "trajectory,t,q,p\n{0},0,1,2\n{0},1,1,2\n{1},{2},1,2\n{1},3,1,2\n"
    with pytest.warns(UserWarning, match="taken for one run"):
        assert len(read_trajectories(saved(rows.format(*labels, 2)), QP)) == 1
    assert len(read_trajectories(saved(rows.format(*labels, 0)), QP)) == 2


@pytest.mark.parametrize("last", ["Total,3,9,12", "Grand Total,,9,12", "a,Sum:,9,12", "Yhteensä,3,9,12"])
def test_a_row_of_totals_is_left_out_aloud(saved, last):
    with pytest.warns(UserWarning, match="line 5 .* left out"):
        [(t, z)] = read_trajectories(saved(f"trajectory,t,q,p\na,0,1,2\na,1,3,4\na,2,5,6\n{last}\n"), QP)
    assert_array_equal(np.column_stack([t, z]), [[0, 1, 2], [1, 3, 4], [2, 5, 6]])


def test_a_last_row_that_sums_the_others_needs_no_label(saved):
    rows = "q,p,note\n1,2,\n3,4,average\n5,6,\n7,8,\n16,{},\n"
    with pytest.warns(UserWarning, match="line 6 .* totals"):
        assert len(read_states(saved(rows.format(20)), QP)) == 4
    assert len(read_states(saved(rows.format(21)), QP)) == 5


def test_a_run_may_be_called_mean(saved):
    path = saved("trajectory,t,q,p\na,0,1,2\na,1,3,4\nmean,0,5,6\nmean,1,7,8\n")
    assert [len(t) for t, _ in read_trajectories(path, QP)] == [2, 2]


@pytest.mark.parametrize("top", ["", "A title, of 3 May\n", "# a,b,c\n", "Run 7\nq,x,y\n", "q,x,y\nm,s,kg\n"])
@pytest.mark.parametrize("columns", [{2: "q", 0: "p"}, {"q": 2, QP[1]: 0}, ["p", None, "q"]])
def test_columns_by_position_need_no_header(saved, top, columns):
    assert_array_equal(read_states(saved(f"{top}-1.25,a,0.5\n1e-3,b,2\n"), QP, columns), STATES)


def test_positions_mix_with_names(saved):
    assert_array_equal(read_states(saved("x;x;p\n9;0,5;-1,25\n9;2;0,001\n"), QP, {1: "q"}), STATES)
    assert_array_equal(read_states(saved("0,5 -1,25\n2 0,001\n"), QP, ["q", "p"]), STATES)
    with pytest.raises(FileError, match="no column named '@4'"):
        read_states(saved("x,p\n1,2\n"), QP, {3: "q"})


def test_only_the_rows_in_a_window_are_read(saved):
    path = saved("t,q,p\n0,,held\n1,0.5,-1.25\n2,2,1e-3\n3,7,oops\n")
    assert_array_equal(read_states(path, QP, window=(1, 2.5)), STATES)
    with pytest.raises(FileError, match="line 5, column 'p'"):
        read_trajectories(path, QP, window=(1, None))
    with pytest.raises(FileError, match="misses the times"):
        read_states(path, QP, window=(4, 5))


def test_a_rate_gives_each_run_its_times(saved):
    path = saved("trajectory,q,p\n" + "a,1,2\nb,3,4\n" * 4)
    assert [t.tolist() for t, _ in read_trajectories(path, QP, rate=4, window=(None, 0.5))] == [
        [0, 0.25, 0.5]
    ] * 2


def test_measured_columns_may_have_gaps_and_inputs_may_not(saved):
    u, rows = sp.Symbol("u"), "t,U [V],left,right\n0,5,1,\n1,6,NaN,2\n2,7,3\n"
    [(t, z, inputs)] = read_trajectories(saved(rows), QP, inputs=[u], measured=["right", "left"])
    assert_array_equal(
        np.column_stack([t, z, inputs[u]]), [[0, np.nan, 1, 5], [1, 2, np.nan, 6], [2, np.nan, 3, 7]]
    )
    for row, column in (("3,,1,2", "U"), ("3,8,oops,2", "left"), ("3,8,inf,2", "left")):
        with pytest.raises(FileError, match=f"line 5, column '{column}"):
            read_trajectories(saved(rows + row), QP, inputs=[u], measured=["right", "left"])
    assert_array_equal(read_samples(saved("q,q_dot,u\n1,2,3\n"), ["q"], inputs=[u])[2][u], [3])


def test_degrees_are_not_taken_in_silence(saved):
    with pytest.warns(UserWarning, match="degrees"):
        read_states(saved("q [deg],p\n1,2\n"), QP)


def test_samples_pair_each_coordinate_with_its_velocity(saved):
    z, zdot = read_samples(saved("p_dot,q,Q dot,p\n1,2,3,4\n"), QP)
    assert_array_equal([z, zdot], [[[2, 4]], [[3, 1]]])


def test_runs_are_kept_apart_in_order_of_appearance(saved):
    first, second = read_trajectories(saved("trajectory,t,q,p\nb,0,1,2\na,0,3,4\nb,1,5,6\na,2,7,8\n"), QP)
    assert_array_equal(np.column_stack(first), [[0, 1, 2], [1, 5, 6]])
    assert_array_equal(np.column_stack(second), [[0, 3, 4], [2, 7, 8]])
    with pytest.raises(FileError, match="line 4, column 't': the time 0 is not after 1"):
        read_trajectories(saved("t,q,p\n0,1,2\n1,3,4\n0,5,6\n"), QP)


def test_the_published_lynx_and_hare_table(measured_data):
    [(t, z)] = read_trajectories(measured_data / "lynx-hare.csv", ["hare", "lynx"], {"Year": "t"})
    assert_array_equal(t, np.arange(1900, 1921))
    assert_array_equal(z[:2], [[30, 4], [47.2, 6.1]])


def test_archives_hold_columns_or_blocks(tmp_path):
    z = np.array(STATES)
    np.savez(tmp_path / "columns.npz", P=z[:, 1], q=z[:, 0], t=[0, 1], mass=3, notes={"by": None})
    np.savez_compressed(tmp_path / "blocks.npz", z=z, zdot=2 * z)
    assert_array_equal(read_trajectories(tmp_path / "columns.npz", QP)[0][1], z)
    assert_array_equal(read_samples(tmp_path / "blocks.npz", QP), [z, 2 * z])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"q": [1, 2], "p": [1, np.nan]}, "row 1, column 'p': 'nan'"),
        ({"q": [1, 2], "p": [1]}, r"array 'p' holds int64 in shape \(1,\), not 2"),
        ({"z": np.ones((4, 3))}, r"shape \(4, 3\), not \(n, 2\)"),
        ({"q": [1], "p": np.array([{}])}, "holds object"),
    ],
)
def test_a_faulty_archive_is_named(tmp_path, arrays, message):
    np.savez(tmp_path / "data.npz", **arrays)
    with pytest.raises(FileError, match=message):
        read_states(tmp_path / "data.npz", QP)


def test_an_array_that_claims_terabytes_is_refused_unread(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**13,)})
    with zipfile.ZipFile(tmp_path / "data.npz", "w") as archive:
        archive.writestr("q.npy", header.getvalue())
    with pytest.raises(FileError, match="damaged"):
        read_states(tmp_path / "data.npz", QP)


def test_a_missing_file_is_a_file_error(tmp_path):
    with pytest.raises(FileError, match=r"Cannot read .*absent\.csv: No such file"):
        read_states(tmp_path / "absent.csv", QP)


@pytest.mark.parametrize("day", ["", "2027-01-04 ", "2027-01-04T"])
def test_times_of_day_are_seconds_from_the_first_row(tmp_path, day):
    rows = [f"{day}{clock};{k}" for k, clock in enumerate(["09:59:59,75", "10:00:00", "11:00:00,5"])]
    (path := tmp_path / "log.csv").write_text("\n".join(["Time;q", *rows]))
    assert sh.read_trajectories(path, ["q"])[0][0].tolist() == [0, 0.25, 3600.75]
    assert sh.read_trajectories(path, ["q"], window=(0.1, None))[0][0].tolist() == [0.25, 3600.75]
    path.write_text("\n".join(["Time;q", *rows, "7;3"]))
    with pytest.raises(sh.FileError, match="line 5, column 'Time': '7' is no time"):
        sh.read_trajectories(path, ["q"])


def test_a_table_past_the_free_memory_is_refused(tmp_path, monkeypatch):
    (path := tmp_path / "long.csv").write_text("q\n" + "1.25\n" * 2_000_000)
    monkeypatch.setattr("symham.runtime.memory.free_bytes", lambda: 5e7)
    with pytest.raises(sh.LimitError, match="Split it"):
        sh.read_states(path, ["q"])
