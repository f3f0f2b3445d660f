"""The checks that the stories rely on do find faults."""

from tests.stories.person import AXE, NO_AXE, missing


def test_a_nameless_button_and_markup_are_noticed(person):
    if not AXE.exists():
        missing(NO_AXE)
    person.page.set_content("<html lang=en><title>Faulty</title><button></button><u>name</u>")

    person.audit()

    assert person.faults == ["blank: <u>name</u>", "blank: button-name: <button></button>"]
    person.faults.clear()
