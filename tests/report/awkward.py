"""A study whose names would break a careless page."""

from tests.helpers import run, tables

TITLE = "</title><script>window.hacked = 1</script>"
ILL, LEVEL, MODEL = "<b>Ill</b> & 'co'", '=HYPERLINK("x")<img src=x onerror=window.hacked=1>', "@{origin}"


def awkward_study(folder, **changes):
    frames = tables(400)
    frames = {name: frame.assign(id="patient" + frame["id"].astype(str)) for name, frame in frames.items()}
    frames["events.csv"]["state"] = frames["events.csv"]["state"].replace("Ill", ILL)
    frames["baseline.csv"]["z"] = frames["baseline.csv"]["z"].map({0: "-", 1: LEVEL})
    study = {
        "title": TITLE,
        "states": {"Well": [ILL, "Dead"], ILL: ["Well", "Dead"], "Dead": []},
        "landmarks": [1, 6],
        "models": {MODEL: {"method": "multinomial"}, "transition": {"method": "cox"}},
        "bootstrap": {"replicates": 5},
        "updating": {"subjects": ["patient2"]},
        "contrasts": {"x": {"x": [0, 1]}},
        "validation": {"subgroups": "z"},
    }
    return run(folder, frames, page=True, **study | changes)
