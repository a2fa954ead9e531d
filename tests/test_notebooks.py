"""What every committed notebook has to satisfy, without running it."""

import re

import papermill
import pytest

from nntheory.runner.chapter import chapter_markdown
from nntheory.runner.fingerprint import code_fingerprint
from nntheory.runner.notebooks import all_notebooks, notebook_paths
from nntheory.runner.site.contents import chapters_of, claims_of, listed_notebooks
from nntheory.runner.stored import stored_run

each_notebook = pytest.mark.parametrize("notebook", all_notebooks(), ids=lambda n: n.name)


def test_the_table_of_contents_lists_every_notebook():
    assert listed_notebooks().keys() == notebook_paths().keys()


@each_notebook
def test_presets_are_valid_and_papermill_sees_every_parameter(notebook):
    assert notebook.settings["paper_cost"] and "seed" in notebook.parameters
    assert all(parameter.help for parameter in notebook.parameters.values())
    for preset in {"paper", *notebook.presets}:
        assert notebook.resolve(preset=preset) != notebook.resolve()
    seen = papermill.inspect_notebook(notebook_paths()[notebook.name])
    assert seen.keys() == notebook.parameters.keys()


@each_notebook
def test_stored_outputs_are_current_and_complete(notebook):
    run = stored_run(notebook)
    assert run.provenance["code"] == code_fingerprint(notebook), "run `nntheory refresh`"
    assert run.checks
    assert all(check["id"].startswith(notebook.name.split("/")[0] + ".") for check in run.checks)
    page = re.sub(r"base64,[^\"]+", "", chapter_markdown(run))
    assert "<img" in page and 'alt=""' not in page
    assert not re.search(r"/(tmp|home|root|Users)/|site-packages", page)
    assert {output["output_type"] for output in run.outputs} == {"display_data"}


def test_no_verdict_flips_with_the_seed():
    claims = claims_of(chapters_of([stored_run(notebook) for notebook in all_notebooks()]))
    assert [claim.check["id"] for claim in claims if claim.flips] == []
