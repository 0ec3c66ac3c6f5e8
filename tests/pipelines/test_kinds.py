import subprocess
import sys

PROGRAM = """
import gc

from numba.core.dispatcher import Dispatcher
from rating_streams import give, new_pipeline, stream

from gingham.pipelines.kinds import rehearse

def loaded():
    return {(one.__name__, len(one.signatures)) for one in gc.get_objects() if type(one) in KERNELS}

KERNELS, pipeline = Dispatcher.__subclasses__(), new_pipeline(scale="0:10:0.5")
before = loaded()
rehearse("ratings", pipeline.settings)
rehearsed = loaded()
give(pipeline, stream()[:20]).refresh()
assert before != rehearsed == loaded(), loaded() - rehearsed
"""


def test_after_a_rehearsal_the_first_outputs_load_no_kernel(request):
    subprocess.run([sys.executable, "-c", PROGRAM], cwd=request.config.rootpath / "tests", check=True)
