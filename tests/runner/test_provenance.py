import subprocess

from nntheory.runner import provenance


def test_a_new_record_leaves_the_commit_clean_and_a_change_to_code_does_not(tmp_path, monkeypatch):
    def git(*words):
        author = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        return subprocess.check_output(["git", *author, *words], cwd=tmp_path, text=True).strip()

    code, record = tmp_path / "src/nntheory/a.py", tmp_path / "book/records/paper/a.json"
    for path in (code, record):
        path.parent.mkdir(parents=True)
        path.write_text("0")
    git("init", "-q")
    git("add", ".")
    git("commit", "-q", "--no-gpg-sign", "-m", "first")
    monkeypatch.setattr(provenance, "PACKAGE", code.parent)

    record.write_text("1")
    assert provenance.commit() == git("rev-parse", "HEAD")
    code.write_text("1")
    assert provenance.commit() == git("rev-parse", "HEAD") + "-dirty"
