"""A lesson as it stands once a learner has solved it."""

import re
from pathlib import Path

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))
CHECK = re.compile(r"^(\w+ = )?(exercises\.\w+)\.check\((.*)\)$", re.MULTILINE)


def solved(notebook):
    """Each check gets the solution, and so does the name that later cells know the answer by."""

    def fill_in(match):
        keep, exercise, answer = match[1] or "", match[2], match[3]
        name = f"{answer} = {exercise}.solution\n" if answer.isidentifier() else ""
        return f"{name}{keep}{exercise}.check({exercise}.solution)"

    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.source, cell.outputs = CHECK.sub(fill_in, cell.source), []
    return notebook
