"""Views are closed when their cells run again. The cells run in a real kernel, with no browser."""

import ast

import pytest
from jupyter_client.manager import start_new_kernel

MEASURE = "len(ipywidgets.widget._instances), (gc.collect(), *tracemalloc.get_traced_memory())[1]"


@pytest.fixture(scope="module")
def run():
    """Runs code as the cell with the given id, and returns its result as text."""

    def run(code, cell=None, **metadata):
        request = client.session.msg("execute_request", {"code": code, "silent": False, "store_history": True})
        request["metadata"] = {"cellId": cell, **metadata}
        client.shell_channel.send(request)
        result = None
        while True:
            message = client.get_iopub_msg(timeout=120)
            content = message["content"]
            assert message["msg_type"] != "error", content
            result = content["data"]["text/plain"] if message["msg_type"] == "execute_result" else result
            if content.get("execution_state") == "idle" and message["parent_header"] == request["header"]:
                return result

    manager, client = start_new_kernel()
    run("import cutlass_nb as cn, gc, ipywidgets, tracemalloc")
    yield run
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def growth(run, code, cell, turns):
    """How many more widgets and bytes are alive after `turns` more runs of a cell."""
    measures = []
    for count in (1, 1, turns):
        for _ in range(count):
            run(code, cell)
        for _ in range(3):  # which pushes the result out of IPython's _, __ and ___
            measure = ast.literal_eval(run(MEASURE))
        measures.append(measure)
        run("tracemalloc.start()")
    run("tracemalloc.stop()")
    return [after - before for before, after in zip(*measures[1:], strict=True)]


def test_200_runs_of_a_cell_leave_widgets_and_memory_flat(run):
    widgets, memory = growth(run, "view = cn.show('(64,64):(1,64)')", "again", 200)
    assert widgets == 0
    assert memory < 200 * 2**13  # IPython keeps a little of each run, but one array of a view's offsets is 32 KiB


@pytest.mark.parametrize("code", ["cn.show({})", "cn.views.layout({})", "cn.layout.parse({})"])
def test_a_large_view_is_freed_when_its_cell_runs_again(run, code):
    widgets, memory = growth(run, code.format("'(512,512):(512,1)'"), "large" if "show" in code else None, 2)
    assert widgets == 0
    assert memory < 2**20  # one array of its offsets is 2 MiB


def test_a_view_stays_open_while_any_cell_displays_it(run):
    run("first = view = cn.show('2:1')", "makes")
    run("view", "displays")
    run("view = cn.show('4:1')", "makes")
    assert run("first.comm is None") == "False"
    run("pass", "displays")
    assert run("first.comm is None") == "True"
    run("first", "displays")
    assert run("first.comm is None") == "False"
    assert run("first.comm is None", deletedCells=["displays"]) == "True"
