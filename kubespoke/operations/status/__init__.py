"""Is a cluster healthy, and if not, why?

`gathering.gather` asks, `judgement.judge` decides from the frozen answers, and `report` turns both
into plain data. A gate needs only the first two.
"""
