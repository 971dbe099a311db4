import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.api.issuer.access import People, Principal
from agent.api.issuer.checks import RefusalError

PEOPLE = People({"arn:aws:iam::111111111111:role/a/b/researcher": ["ml"]})
NAMES = st.text("ab-@", min_size=1, max_size=64)


def user_name(role, session, account="111111111111"):
    return Principal.parse(f"arn:aws:sts::{account}:assumed-role/{role}/{session}").user_name


def test_a_role_is_matched_without_its_path_or_case():
    caller = "arn:aws:sts::111111111111:assumed-role/Researcher/ada"
    person, groups = PEOPLE.admit(caller)
    assert (person.user_name, groups) == ("aws:111111111111:Researcher/ada", ["ml"])
    assert PEOPLE.lost_groups(person.arn, ["ml", "vision", "system:authenticated"]) == ["vision"]


@pytest.mark.parametrize(
    "caller",
    [
        "arn:aws:sts::222222222222:assumed-role/researcher/ada",
        "arn:aws-cn:sts::111111111111:assumed-role/researcher/ada",
        "arn:aws:sts::111111111111:assumed-role/other/researcher",
        "arn:aws:sts::111111111111:federated-user/researcher",
        "arn:aws:iam::111111111111:user/researcher",
        "arn:aws:iam::111111111111:user/role/researcher",
        "arn:aws:iam::111111111111:root",
    ],
)
def test_no_namesake_gets_the_roles_groups(caller):
    with pytest.raises(RefusalError) as refusal:
        PEOPLE.admit(caller)
    assert refusal.value.reason == "unmapped"


def test_a_cut_name_still_shows_role_and_session():
    name = user_name("AWSReservedSSO_Researcher_0123456789abcdef", "ada.lovelace@example.com")
    assert name.startswith("aws:Researcher_0123456789/ada.lovelace@example.~")


@settings(derandomize=True, max_examples=50)
@given(NAMES, NAMES)
def test_names_fit_a_certificate_and_stay_distinct(role, session):
    names = {
        user_name(f"system{role}a", f"{session}a"),
        user_name(f"system{role}a", f"{session}b"),
        user_name(f"system{role}b", f"{session}a"),
        user_name(f"system{role}a", f"{session}a", "222222222222"),
    }
    assert len(names) == 4
    assert all(len(name) <= 64 and name.startswith("aws:") for name in names)
