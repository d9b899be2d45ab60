"""On NFS, a file that is replaced is lost to the nodes that have it open."""

from support import GRID, RAMP

import oracle_sim as osim
from oracle_sim import files


def test_no_file_of_the_run_is_ever_replaced(tmp_path):
    seen = {}
    for more in ({"shard": 0, "shards": 2}, {"shard": 1, "shards": 2}, {}, {}, {"replicates": 7000}):
        osim.simulate(RAMP, **GRID | more, out=tmp_path, figures=False)
        paths = [tmp_path / "manifest.json", *tmp_path.glob("plans/*"), *tmp_path.glob("blocks/*")]
        now = {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in paths}
        assert seen.items() <= now.items()
        seen = now
    assert {path.parent.name for path in seen} == {tmp_path.name, "plans", "blocks"}


def test_the_loser_of_a_race_for_a_new_folder_keeps_the_winners_manifest(tmp_path, monkeypatch):
    write, winners = files.write, []

    def after_another_node(path, content, **options):
        if path.name == "manifest.json":
            write(path, content)
            winners.append(path.stat().st_ino)
        write(path, content, **options)

    monkeypatch.setattr(files, "write", after_another_node)
    osim.simulate(RAMP, **GRID, out=tmp_path, figures=False)
    assert winners == [(tmp_path / "manifest.json").stat().st_ino]
