"""The checks that the stories rely on do find faults."""

from tests.stories.person import AXE, NO_AXE, missing


def test_a_nameless_button_and_markup_are_noticed(person):
    if not AXE.exists():
        missing(NO_AXE)
    person.page.set_content("<html lang=en><title>Faulty</title><button></button><u>name</u>")

    person.audit()

    markup, nameless = person.faults
    assert markup.endswith("<u>name</u>")
    assert "button-name: <button></button>" in nameless
    person.faults.clear()
