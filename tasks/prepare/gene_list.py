"""A file of gene names."""

from pathlib import Path

from scsweep.util.delimited import fields, is_comment, lines


def read_gene_list(path: Path) -> list[str]:
    """One name on each line. Raises `ValueError`, which pydantic reports under the setting's name."""
    if not path.is_file():
        raise ValueError("there is no such file. Give a file with a name on each line, or a list such as [CD4, CD8A]")
    names = []
    try:
        for number, line in lines(path):
            if is_comment(line):
                continue
            name, *others = filter(None, fields(line.replace("\t", ",").replace(";", ","), ","))
            if others:
                raise ValueError(f"line {number} has several values. Put one name on each line")
            names.append(name)
    except OSError as error:
        raise ValueError(f"it cannot be read ({error.strerror})") from None
    return names
