import pytest

from wayforge.annotation.flywheel import fault
from wayforge.annotation.meaning import difference

ROUTE = "Bear left and walk 3 metres past the red sofa on your right. "
ROUTE += "Turn around and go 1 metre through the door, and stop."


@pytest.mark.parametrize(
    ("original", "rewritten"),
    [
        (
            ROUTE,
            "Turn slightly to the left and continue three meters, passing the red sofa on the right-hand side. "
            "Make a U-turn, head through the doorway for a metre and wait.",
        ),
        ("Make a sharp right and go 2 metres.", "Please turn hard right and move forward around 2m."),
        ("Find the bin next to the desk.", "Could you head over to the bin beside the desk?"),
        ("Keep 2.0 metres from the person in the red top.", "Follow the person wearing a red top at two metres."),
        ("Go to the shop called TEA.", "Take me to TEA, please."),
        ("Find the plant.", "The robot should look for the plant."),
    ],
)
def test_another_wording_is_no_difference(original, rewritten):
    assert difference(original, rewritten) == ""


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("Bear left", "Bear right", "turns"),
        ("Bear left", "Turn left", "turns"),
        ("Turn around and go", "Go", "turns"),
        ("walk 3", "right away walk 3", "turns"),
        ("your right", "your left", "sides"),
        ("3 metres", "four metres", "numbers"),
        ("3 metres", "3.5 metres", "numbers"),
        ("3 metres", "3 feet", "names"),
        ("red sofa", "sofa", "names"),
        ("red sofa", "red sofa and the piano", "names"),
        ("past", "to", "names"),
        ("the door", "the next door", "names"),
        ("and stop", "and do not stop", "names"),
        (", and stop", "", "stops"),
        ("Bear left and walk 3 metres", "Walk 3 metres and bear left", "order"),
        ("left and walk", "left, then walk", "steps"),
        (". Turn", " and turn", "steps"),
    ],
)
def test_a_change_of_meaning_is_named(old, new, changed):
    assert difference(ROUTE, ROUTE.replace(old, new)) == changed


def test_a_relation_is_not_its_converse():
    assert difference("Find the bin next to the desk.", "Find the desk next to the bin.") == "names"


@pytest.mark.parametrize(
    ("label", "wrong"),
    [
        ("Target: on the left, about five metres off. Plan: veer left, then go straight.", ""),
        ("Target: ahead to the left. Plan: go straight, then bear left.", "action"),
        ("Target: ahead to the left. Plan: turn left.", "action"),
        ("Target: not visible. Plan: bear left.", "visibility"),
        ("Target: ahead to the right, 4 metres away. Plan: bear left.", "place"),
        ("Target: ahead to the left, 9 metres away. Plan: bear left.", "place"),
        ("Target: ahead to the left. Plan: do not bear left.", "form"),
        ("Target: ahead to the left. Plan: MOVE.", "form"),
        (f"Target: {'far ' * 40}to the left. Plan: bear left.", "form"),
        ("Bear left.", "form"),
    ],
)
def test_reasoning_is_scored_against_the_expert(label, wrong):
    assert fault(label, "Target: ahead to the left, 4 metres away, next to the bed. Plan: bear left.") == wrong
