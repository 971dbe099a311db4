import pytest

ROLE = "arn:aws:iam::123456789012:role/R"


def test_places_are_read_in_any_order_and_with_or_without_a_last_slash(file):
    file.beta("pod_roles: {ml/a.b: {write: [s3://zzz/, s3://aaa/My runs/, s3://zzz]}}")
    assert file.load().clusters["beta"].pod_roles["ml/a.b"].write == (
        "s3://aaa/My runs",
        "s3://zzz",
    )


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ("trainer: {read: [s3://data]}", "is not a namespace and a service account"),
        ("ml/a: {}", "grants nothing"),
        ("ml/a: null", "grants nothing"),
        (f"ml/a: {{role: '{ROLE}', read: [s3://data]}}", "keep `role`, or"),
        ("ml/a: {role: R}", "is not an IAM role's ARN"),
        (f"ml/a: {{policies: ['{ROLE}']}}", "is not a managed policy's ARN"),
        ("ml/a: {read: [data]}", "such as s3://datasets/imagenet"),
        ("ml/a: {read: s3://data}", "is not a list"),
        ("ml/a: {read: ['s3://data/*']}", "IAM takes for a pattern"),
        ("ml/a: {read: ['s3://data/${aws:userid}']}", "IAM takes for a pattern"),
        ("ml/a: {reed: [s3://data]}", "did you mean read?"),
        (f"ml/a: {{read: {[f's3://data/{n}' for n in range(21)]}}}", "over 20 entries"),
    ],
)
def test_a_bad_entry_is_refused_at_its_line(file, entry, said):
    problem = file.beta(f"pod_roles: {{{entry}}}").problem()
    assert problem.startswith("fleet.yaml:18 clusters.beta.pod_roles")
    assert said in problem
