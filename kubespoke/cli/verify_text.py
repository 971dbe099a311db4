"""What `verify` found of the network, for people."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from kubespoke.cli.escaping import escaped
from kubespoke.cli.table import aligned
from kubespoke.operations.isolation.report import Case, Report, Standing

_SIGNS = {"isolated": ".", "exposed": "e", "open": "O", "unproven": "?"}
_WIDEST_IN_WORDS = 6
_MOST_NAMES = 6
_Matrix = Mapping[str, Mapping[str, str]]


def render(report: Report) -> str:
    paragraphs = [
        _in_words(report.matrix)
        if len(report.matrix) <= _WIDEST_IN_WORDS
        else _in_signs(report.matrix),
        _standings(report.clusters),
        *(
            [
                f"{number}. {cause.text}",
                *(f"   {line}" for line in _cases(cases)),
                f"   Fix: {cause.fix}",
            ]
            for number, (cause, cases) in enumerate(report.findings.items(), 1)
        ),
        [_summary(report)],
    ]
    # Anyone who may tag a resource chooses what is printed here.
    return "\n\n".join("\n".join(map(escaped, lines)) for lines in paragraphs if lines)


def _in_words(matrix: _Matrix) -> list[str]:
    rows = [[name, *(row.get(to, "-") for to in matrix)] for name, row in matrix.items()]
    return aligned([["FROM \\ TO", *matrix], *rows]) if len(rows) > 1 else []


def _in_signs(matrix: _Matrix) -> list[str]:
    """One character a pair, in blocks of ten. Columns are numbered as the rows are."""
    names = list(matrix)
    blocks = [names[start : start + 10] for start in range(0, len(names), 10)]
    rows = [["FROM \\ TO", " ".join(f"{10 * index + 1:<10}" for index in range(len(blocks)))]]
    for number, (name, row) in enumerate(matrix.items(), 1):
        signs = ("".join(_SIGNS.get(row.get(to, ""), " ") for to in block) for block in blocks)
        rows.append([f"{number:>3} {name}", " ".join(signs)])
    return [*aligned(rows), "   ".join(f"{sign} {word}" for word, sign in _SIGNS.items())]


def _standings(clusters: Mapping[str, Standing]) -> list[str]:
    alike = defaultdict(list)
    for name, each in clusters.items():
        note = "" if each.in_fleet_file else "not in the fleet file"
        verdicts = (each.api or "-", each.etcd or "-", each.into_hub or "-")
        alike[*verdicts, note if each.vpc or each.api else "not up"].append(name)
    rows = [
        [name, *cells]
        for cells, names in alike.items()
        for name in (names if len(names) <= _MOST_NAMES else [f"{len(names)} clusters"])
    ]
    return (
        aligned([["CLUSTER", "HUB TO API", "HUB TO ETCD", "INTO HUB", ""], *rows]) if rows else []
    )


def _cases(cases: list[Case]) -> Iterator[str]:
    """Sources with the same outcome and the same targets share a line."""
    outcomes: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for case in cases:
        if case.check != "up":
            outcomes[_outcome(case)][case.source].add(case.target)
    for outcome, targets_of in outcomes.items():
        everyone = set().union(*targets_of.values())
        lines = defaultdict(list)
        for source, targets in targets_of.items():
            lines[frozenset(everyone if everyone - targets <= {source} else targets)].append(source)
        for shared, sources in lines.items():
            yield f"{_names(sources)} -> {_names(sorted(shared))}: {outcome}"


def _outcome(case: Case) -> str:
    if case.ports:
        return f"{case.verdict} on {', '.join(case.ports)}"
    if case.stopped_by:
        own = ("its own route tables" if by == "route tables" else by for by in case.stopped_by)
        return f"{case.verdict}, stopped by {' and '.join(own)}"
    return case.verdict


def _summary(report: Report) -> str:
    counts = Counter(verdict for row in report.matrix.values() for verdict in row.values())
    pairs = ", ".join(f"{counts[word]} {word}" for word in _SIGNS if counts[word]) or "none"
    state = "is verified" if report.ok else "is NOT verified"
    return f"Fleet {report.fleet} {state}. Pairs of spokes: {pairs}. Network ACLs were not read."


def _names(names: list[str]) -> str:
    if len(names) <= _MOST_NAMES:
        return ", ".join(names)
    return f"{', '.join(names[:3])} and {len(names) - 3} more"
