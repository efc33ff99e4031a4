import pytest

from foldwise._runtime.progress import Progress


@pytest.mark.parametrize(("show", "is_displayed"), [(True, True), (None, False)])
def test_redirected_stderr_gets_bar_only_on_request(show, is_displayed, capsys):
    title = "[bold]Work"  # rich must not parse it as markup
    with Progress(title, 2, show) as progress_bar:
        progress_bar.advance(2)
    stdout, stderr = capsys.readouterr()
    assert stdout == ""
    assert (title in stderr) == is_displayed
