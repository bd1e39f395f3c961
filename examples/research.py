"""A research report in Chinese, over many more pages than the model's window holds. It is saved in ./workspace.

    python examples/research.py --model qwen:qwen-plus "各市的公交电动化进展如何？" URL URL ...

The window is set to 16,000 tokens. As it fills, the model writes notes on what it has read, and goes on from those.
"""

import argparse
import os
import sys

from planrail import Agent, Limits, Model, tool
from planrail.toolbox import toolbox

INSTRUCTIONS = (
    "你是研究员。逐一读完用户给出的每个网页，记下其中与问题有关的事实、数字和出处。"
    "全部读完后，用中文写一份报告，每个网页至少引用一项事实，并保存为 report.md。"
)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("question")
    parser.add_argument("urls", nargs="+")
    parser.add_argument("--model", default=os.environ.get("PLANRAIL_MODEL", "local"))
    parser.add_argument("--window", type=int, default=16_000, help="The model's context window, in tokens.")
    options = parser.parse_args()

    read_web_page, write_file = toolbox("read_web_page", "write_file")
    agent = Agent(
        Model(options.model, base_url=os.environ.get("PLANRAIL_BASE_URL"), context_tokens=options.window),
        tools=[read_web_page, tool(write_file, approve=False)],  # It can write only inside the workspace.
        instructions=INSTRUCTIONS,
        strategy="react",
        # A long page takes several calls to read, and notes take some more.
        limits=Limits(model_calls=20 + 8 * len(options.urls), tool_calls=20 + 8 * len(options.urls)),
    )
    result = agent.run_sync("\n".join([options.question, *options.urls]))
    print(result.output or result.error or "")
    for question in result.questions:
        print(f"[{question.kind}] {question.text}")
    for finding in result.findings:
        print(f"[finding] {finding.message}")
    print(f"[{result.status}] planrail show {result.id}")
    return result.status != "completed"


if __name__ == "__main__":
    sys.exit(main())
