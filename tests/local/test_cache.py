import pytest

from llm_operator.local.downloads.cache import cached


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def test_a_folder_is_filled_once_for_each_recipe():
    filled = []

    folders = [cached("tools", recipe, filled.append) for recipe in ("a", "a", "b")]

    assert folders[0] == folders[1] != folders[2]
    assert filled == folders[1:]


def test_an_interrupted_filling_starts_again_from_nothing():
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("tools", "a", interrupted)
    folder = cached("tools", "a", lambda folder: (folder / "whole").touch())

    assert (folder / "whole").exists()
    assert not (folder / "half").exists()
