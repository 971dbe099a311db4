import asyncio
import socket
from unittest.mock import AsyncMock, Mock

from agent.api.pools.unbooted import Unbooted


def test_only_an_instance_with_no_node_and_no_agent_is_rebooted_and_only_after_the_timeout():
    addresses = {"joined": "127.0.0.2", "slow": "127.0.0.3", "idle": "127.0.0.4"}
    api = Mock(get=AsyncMock(return_value={"items": [{"metadata": {"name": "joined"}}]}))
    with socket.create_server((addresses["slow"], 0)) as agent:
        port, ec2 = agent.getsockname()[1], Mock()
        unbooted = Unbooted(api=api, ec2=ec2, scaling=None, tags={}, timeout=600, channel_port=port)
        unbooted._in_service = lambda: set(addresses)
        unbooted._addresses = lambda ids: {each: addresses[each] for each in ids}
        for timeout, reboots in ((600, 0), (0, 1), (600, 1)):
            unbooted.timeout = timeout
            asyncio.run(unbooted.step())
            assert ec2.reboot_instances.call_count == reboots
    ec2.reboot_instances.assert_called_with(InstanceIds=["idle"])
