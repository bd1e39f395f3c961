"""Points out what makes a tool hard for a model to choose or to call. These are hints from word lists, not rules."""

import re

from planrail.language.words import keywords, stem, words
from planrail.messages import ToolSpec

MAX_DESCRIPTION_CHARS = 1024


def _stems(text: str) -> frozenset[str]:
    return frozenset(map(stem, text.split()))


_GIVING_VERBS = _stems("""
    calculate compare compute convert count describe determine estimate evaluate extract fetch find get give list
    look predict query read recognize recommend report retrieve return search show suggest summarise summarize tell
    translate
""")
_VERBS = _GIVING_VERBS | _stems("""
    accept add adjust analyse analyze answer append apply approve archive ask assign attach block book browse build buy
    call cancel capture change charge check choose classify clean clear click close collect commit compress configure
    confirm connect copy create decode delegate delete deploy detect disable display divide download draft draw echo
    edit email enable encode end exchange execute explain export fill filter finish format forward generate grant
    identify import insert inspect install invite issue join launch load locate lock log make manage mark match measure
    merge modify monitor move multiply navigate notify obtain open order parse pause pay perform pick place plan play
    post prepare print process provide publish pull push put quote rank record refund register reject reload remove
    rename render replace reply request reserve reset resize resolve restart restore resume review revoke run save scan
    schedule select sell send set share ship sign simulate solve sort split start stop store submit subscribe subtract
    sum switch sync take test toggle track transfer transform trigger turn unlock update upload validate verify view
    wait watch withdraw write
""")
_CHINESE_GIVING_VERBS = (
    "查|获取|取得|返回|计算|算出|列出|搜索|检索|读|统计|转换|换算|翻译|识别|提取|推荐|估算|得到|给出|显示"
)
_CHINESE_VERBS = re.compile(
    _CHINESE_GIVING_VERBS + "|创建|新建|添加|增加|删除|移除|修改|更新|"
    "设置|发送|发布|提交|保存|写|预订|预约|取消|下单|支付|"
    "退款|转账|上传|下载|打开|关闭|启动|停止|重启|执行|运行|生成|"
    "分析|判断|验证|比较|询问|通知|安排|记录|登记|导出|导入|播放|申请"
)
_OUTPUT = re.compile(r"\b(returns?|gives?|results?|outputs?|yields?)\b|结果|输出|" + _CHINESE_GIVING_VERBS, re.I)
_OCCASION = re.compile(
    r"\b(use[ds]?|useful|when(ever)?|before|after|instead|only|if|call (it|this))\b|"
    r"用于|用来|适用|使用|当|时[，,调用]|需要|如果|之前|之后",
    re.I,
)
_PORTABLE_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def weaknesses(spec: ToolSpec) -> list[str]:
    """One sentence for each weakness, with its remedy. Empty for a well-described tool."""
    found = []
    if not _PORTABLE_NAME.fullmatch(spec.name):
        found.append("Many endpoints refuse this name: use up to 64 ASCII letters, digits, '_' and '-'.")
    text = spec.description.strip()
    if not text:
        return [*found, "No description: say what it does, what it takes, what it returns and when to use it."]
    openings = _opening_stems(text)
    if not (openings & _VERBS or _CHINESE_VERBS.search(text)):
        found.append("No verb: start with what it does, such as 'Get' or '查询'.")
    if unexplained := _unexplained_parameters(spec):
        found.append(f"Nothing on the input: describe {', '.join(unexplained)}.")
    if not (openings & _GIVING_VERBS or _OUTPUT.search(text) or (spec.returns or {}).keys() - {"type"}):
        found.append("Nothing on the output: say what it returns.")
    if not _OCCASION.search(text):
        found.append("Nothing on when to use it: add a sentence such as 'Use when ...' or '用于……'.")
    if len(text) > MAX_DESCRIPTION_CHARS:
        found.append(f"The description has {len(text):,} characters and is sent with every call: shorten it.")
    return found


def _opening_stems(text: str) -> set[str]:
    """The words that stand where a verb would. Elsewhere, 'order' or 'search' is as likely a noun."""
    lead_in = (
        r"^\W*((this|the|a) (tool|function|method|api|endpoint)( (will|can|that|to))?|use\w*( \w+)? (to|for)|\w+ly)\s"
    )
    sentences = (re.sub(lead_in, "", sentence, flags=re.I) for sentence in re.split(r"[.:;,\n]", text))
    return {stem(word) for sentence in sentences for word in words(sentence)[:1]}


def _unexplained_parameters(spec: ToolSpec) -> list[str]:
    mentioned = set(keywords(spec.description))
    return [
        name
        for name, schema in (spec.parameters.get("properties") or {}).items()
        if not (isinstance(schema, dict) and schema.keys() & {"description", "enum", "const"})
        and not mentioned.intersection(keywords(name))
    ]
