"""After a KeyboardInterrupt at any point of a call, later calls are right and are not refused."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import boxdecode as bd
from tests.support.interrupts import before_each_instruction, is_interrupted
from tests.support.small import one_cell, plan_for, refused

MODEL, WIDE, TALL = (64, 64), (640, 200), (90, 300)
TENSORS = one_cell((8, 8), 4, 4, [1, 1, 1, 1])


def decoder_boxes():
    decoder = bd.Decoder.from_outputs(TENSORS, MODEL, export="split", roles=["boxes", "scores"])
    return lambda size: decoder(TENSORS, image_size=size).xyxy.tolist()


def context_boxes():
    """The wide image is the plan's own."""
    sizes = {"model_input_size": MODEL, "original_image_size": WIDE}
    plan = plan_for(TENSORS, bd.Params(profile="yolo26_v1", heads=[bd.Head(0, 1)], num_classes=1, **sizes))
    context = bd.ExecutionContext(plan)

    def boxes(size):
        outputs = plan.allocate_outputs()
        count = context.execute(TENSORS, outputs, image_size=None if size == WIDE else size)
        return outputs[0][:count].tolist()

    return boxes


@pytest.mark.parametrize("make", [decoder_boxes, context_boxes])
@pytest.mark.parametrize(("following", "in_another_thread"), [(WIDE, False), (TALL, True)])
def test_the_call_after_an_interrupt_is_right(make, following, in_another_thread):
    boxes = make()
    expected = {size: boxes(size) for size in (WIDE, TALL)}
    assert expected[WIDE] != expected[TALL]
    with ThreadPoolExecutor(1) as pool:
        for point in itertools.count():
            boxes(TALL)  # With this size remembered, every round takes the same path.
            assert boxes(WIDE) == expected[WIDE]
            if not is_interrupted(lambda: boxes(TALL), point):
                break
            found = pool.submit(boxes, following).result() if in_another_thread else boxes(following)
            assert found == expected[following], point
    assert point > 100


@pytest.mark.parametrize("in_another_thread", [False, True])
def test_a_call_that_enters_a_busy_context_is_refused_and_does_no_harm(in_another_thread):
    """In the same thread, such a call would come from a signal handler."""
    boxes, results, outcomes = context_boxes(), [], []
    expected = {size: boxes(size) for size in (WIDE, TALL)}

    def enter():
        try:
            assert boxes(WIDE) == expected[WIDE]
            outcomes.append("decoded")
        except bd.BoxDecodeError as error:
            outcomes.append(error.field)

    with ThreadPoolExecutor(1) as pool:
        hook = (lambda: pool.submit(enter).result()) if in_another_thread else enter
        before_each_instruction(hook, lambda: results.append(boxes(TALL)))
    assert results == [expected[TALL]]
    assert [outcome for outcome, _ in itertools.groupby(outcomes)] == ["decoded", "context", "decoded"]


def test_a_refusal_frees_the_context():
    boxes = context_boxes()
    with refused("image_size"):
        boxes((0, 0))
    assert np.shape(boxes(TALL)) == (1, 4)
