"""The benchmark's table must be one that a reader can check."""

from report import Row, summary, table_head


def test_the_speed_up_follows_from_the_columns():
    # Within the rounds Redpoll is mostly ahead of OpenVINO, but its median is behind.
    rounds = {"Redpoll": [80, 117.04, 130], "OpenVINO": [90, 99.7, 140], "ONNX Runtime": [85, 120, 150]}
    row = Row("model", 1, rounds, {"MNN": "differs"})
    cells = dict(zip(table_head().splitlines()[0].split(" | "), row.line().split(" | "), strict=True))
    assert [cells[name] for name in ("Redpoll", "OpenVINO", "MNN", "Speed-up")] == ["117", "99.7", "differs", "0.85"]
    assert row.line().endswith("| 0.85 to 1.12 |")


def test_the_summary_has_the_mean_and_the_median():
    rows = [Row("model", 1, {"Redpoll": [1], "LiteRT": [time]}, {}) for time in (1, 1, 8)]
    assert summary(rows) == "Speed-ups: geometric mean 2.00, median 1.00, from 1.00 to 8.00"
