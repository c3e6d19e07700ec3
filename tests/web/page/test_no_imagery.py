"""A survey that was made from another tool's detections, with no imagery."""

from wiltwatch import open_survey, run_survey, serve_review


def test_its_trees_can_be_judged(review, tmp_path):
    rows = "".join(f"118.{7420 + n},32.1,dead,0.{9 - n}\n" for n in range(4))
    (tmp_path / "found.csv").write_text(f"lon,lat,label,score\n{rows}")
    folder = run_survey(None, tmp_path / "out", detections=tmp_path / "found.csv").folder
    with serve_review(folder) as address:
        person = review(address)
        person.press("a", "r")
    with open_survey(folder) as survey:
        assert sorted(survey.candidates().review) == ["", "", "accepted", "rejected"]
