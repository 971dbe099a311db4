import threading

from infra.errors import KubespokeError
from kubespoke.operations.clients.https import HubUnreachableError
from kubespoke.operations.status.asking import SILENT, Inquiry, Unknown


def fail(error):
    raise error


def test_questions_run_at_once():
    inquiry, together = Inquiry(60), threading.Barrier(20, timeout=60)
    answers = [inquiry.ask(together.wait) for _ in range(20)]
    assert sorted(answer.get() for answer in answers) == list(range(20))


def test_a_question_that_hangs_costs_only_its_own_answer_and_those_that_need_it():
    inquiry, never = Inquiry(0.2), threading.Event()
    hanging, quick = inquiry.ask(never.wait, 60), inquiry.ask(len, "ab")
    quick.future.result(60)
    assert [hanging.get(), inquiry.ask(hanging.need).get(), quick.get()] == [SILENT, SILENT, 2]
    never.set()


def test_a_failure_becomes_an_unknown_with_its_reason():
    errors = (KubespokeError("denied"), HubUnreachableError("nothing"), KeyError("units"))
    answers = [Inquiry(60).ask(fail, error).get() for error in errors]
    assert answers == [Unknown("denied"), SILENT, Unknown("KeyError('units')")]
