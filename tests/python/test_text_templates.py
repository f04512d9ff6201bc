"""Chat templates: what real ones need, and what hostile ones get."""

import gc
import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest
import redpoll
from redpoll._text import template
from redpoll._text.template import Templates


@pytest.fixture(scope="module")
def templates():
    return Templates()


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("{{ x | tojson }}", '{"b": "<é>", "a": [1]}'),
        ("{{ x.a | tojson(indent=1) }}", "[\n 1\n]"),
        ("{% for i in [0, 1, 2] %}{% if i == 0 %}{% continue %}{% endif %}{{ i }}{% break %}{% endfor %}", "1"),
        ("a{% generation %}{{ x.b }}{% endgeneration %}", "a<é>"),
        ("  {% if x %}\nyes\n  {% endif %}\n", "yes\n"),
        ("{% set n = namespace(a=1) %}{% for i in x %}{% set n.a = n.a * 2 %}{% endfor %}{{ n.a }}", "4"),
    ],
)
def test_what_real_templates_use(templates, source, text):
    assert templates.render(source, {"x": {"b": "<é>", "a": [1]}}) == text


def test_the_date(templates):
    assert datetime.now().year - int(templates.render("{{ strftime_now('%Y') }}", {})) in (0, 1)


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        ("{{ raise_exception('roles must alternate') }}", redpoll.InputError, "roles must alternate"),
        ("{% if %}", redpoll.ModelError, "failed"),
        ("{{ 1 / 0 }}", redpoll.ModelError, "division"),
        ("{{ '\\ud800' }}", redpoll.ModelError, "surrogate"),
        ("{{ ''.__class__.__mro__ }}", redpoll.ModelError, "unsafe"),
        ("{{ raise_exception.__globals__.sys }}", redpoll.ModelError, "unsafe"),
        ("{{ [].append(1) }}", redpoll.ModelError, "unsafe"),
        ("{% include 'other' %}", redpoll.ModelError, "no loader"),
        ("{{ 'a' * 10**10 }}", redpoll.LimitError, "memory"),
        ("{{ 'a' | center(10**10) }}", redpoll.LimitError, "memory"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", redpoll.LimitError, "memory"),
        ("{{ " + "(" * 5000 + "1" + ")" * 5000 + " }}", redpoll.LimitError, "memory"),
        ("{{ 'a' * 10**6 }}", redpoll.LimitError, "characters"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_template_is_a_typed_error(templates, source, error, message):
    with pytest.raises(error, match=message):
        templates.render(source, {})
    assert templates.render("{{ 1 + 1 }}", {}) == "2"


@pytest.mark.parametrize(
    "source", ["{% for i in range(99999) %}{% for j in range(99999) %}{% endfor %}{% endfor %}", "{{ 9 ** (9 ** 9) }}"]
)
def test_an_endless_template_is_stopped(source, monkeypatch):
    monkeypatch.setattr(template, "SECONDS", 0.2)
    templates = Templates()
    with pytest.raises(redpoll.LimitError, match="seconds"):
        templates.render(source, {})
    assert templates.render("{{ 1 + 1 }}", {}) == "2"


def test_threads_and_forked_children_get_their_own_answers(templates):
    def count(start):
        assert all(templates.render("{{ i }}", {"i": i}) == str(i) for i in range(start, start + 200))

    count(0)
    child = multiprocessing.get_context("fork").Process(target=count, args=[1000])
    child.start()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(count, [2000, 3000]))
    child.join()
    assert child.exitcode == 0


def test_the_process_ends_with_its_owner():
    templates = Templates()
    templates.warm()
    process = templates._idle[0]._process.pid
    del templates
    gc.collect()
    with pytest.raises(ProcessLookupError):
        os.kill(process, 0)
