import os

from g2audit_stream.worker.children import child


async def test_a_child_is_spared_ctrl_c_and_stays_in_the_session_where_niceness_counts():
    async with child("json.tool") as process:  # which waits for its input
        assert os.getpgid(process.pid) != os.getpgid(0)
        assert os.getsid(process.pid) == os.getsid(0)
