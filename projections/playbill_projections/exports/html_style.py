"""The page's stylesheet, for the screen and for paper."""

STYLE = """
:root { color-scheme: light dark;
  --page: #fff; --ink: #1d2126; --soft: #5d6670; --line: #dde1e6; --well: #f5f6f8;
  --good: #146c38; --good-well: #e3f5e9; --bad: #b3261e; --bad-well: #fdeae8;
  --warn: #7d5200; --warn-well: #fff3d1; --accent: #2b57b8; --accent-well: #edf2fd }
@media screen and (prefers-color-scheme: dark) { :root {
  --page: #15181c; --ink: #e3e6ea; --soft: #9aa4af; --line: #333a42; --well: #1e2329;
  --good: #74d398; --good-well: #16301f; --bad: #ff9d94; --bad-well: #3c1d1b;
  --warn: #ecc56b; --warn-well: #362c12; --accent: #92b4ff; --accent-well: #1b2539 } }
* { box-sizing: border-box }
body { max-width: 62rem; margin: 0 auto; padding: 2rem 1.25rem 4rem; overflow-wrap: anywhere;
  background: var(--page); color: var(--ink); font: 15px/1.5 system-ui, sans-serif }
h1 { margin: 0; font-size: 1.9rem; line-height: 1.25 }
h1 .badge { font-size: .95rem; vertical-align: middle }
h2 { margin: 2.4rem 0 .8rem; font-size: 1.25rem }
h3 { margin: 1.2rem 0 .3rem; font-size: 1rem }
h4 { margin: 0 0 .15rem; font-size: .85rem }
h2, h3, h4, summary { break-after: avoid }
p { margin: .4rem 0 }
small, dt, th, time, header p { color: var(--soft); font-weight: 400 }
small, dt, th, time { font-size: .8rem }
code, pre { font: .82rem/1.5 ui-monospace, Menlo, Consolas, "DejaVu Sans Mono", monospace }
pre { margin: .4rem 0; padding: .55rem .75rem; border-radius: 6px; background: var(--well);
  white-space: pre-wrap; tab-size: 4 }
pre.prose { margin: 0; padding: 0; background: none; font: inherit }
pre.given { background: none; border: 1px solid var(--line) }
nav { position: sticky; top: 0; display: flex; flex-wrap: wrap; gap: 0 1.3rem; margin-top: .8rem;
  padding: .6rem 0; border-bottom: 1px solid var(--line); background: var(--page) }
nav a { color: var(--accent); text-decoration: none }
section { scroll-margin-top: 3.5rem }
dl { display: grid; grid-template-columns: repeat(auto-fill, minmax(16rem, 1fr));
  gap: .7rem 1.5rem }
dd { margin: 0 }
.good { color: var(--good); --tint: var(--good-well) }
.bad { color: var(--bad); --tint: var(--bad-well) }
.warn { color: var(--warn); --tint: var(--warn-well) }
.plain { color: var(--soft); --tint: var(--well) }
.badge { padding: .08em .6em; border-radius: 1em; background: var(--tint); font-size: .78rem;
  font-weight: 600; white-space: nowrap }
.verdict, pre.problem { margin: .5rem 0; padding: .55rem .8rem; border-radius: 6px;
  background: var(--tint) }
table { width: 100%; margin: .6rem 0 1.2rem; border-collapse: collapse }
th, td { padding: .35rem .9rem .35rem 0; border-bottom: 1px solid var(--line); text-align: left;
  vertical-align: top }
th { overflow-wrap: normal }
tr, article.step, article.notice { break-inside: avoid }
.bars td:is(:nth-child(2), :nth-child(3)),
.decisions td:first-child, .milestones td:not(:last-child) {
  width: 1%; white-space: nowrap }
.bars td:last-child { width: 40%; padding-right: 0; vertical-align: middle }
.bars i { display: block; min-width: 3px; height: .6rem; border-radius: 2px;
  background: currentColor; opacity: .75 }
.decisions small, time small { display: block }
.decisions td:nth-child(2) { width: 45% }
.decisions td:last-child { min-width: 6rem }
.costs :is(td, th):not(:first-child), .files :is(td, th):last-child { width: 15%; text-align: right;
  font-variant-numeric: tabular-nums; overflow-wrap: normal }
summary { cursor: pointer }
summary::marker { color: var(--soft) }
.file { margin: .8rem 0; border: 1px solid var(--line); border-radius: 6px; overflow: hidden }
.file summary { padding: .4rem .75rem; background: var(--well) }
pre.diff { margin: 0; padding: 0; background: none }
.diff span { display: block; padding: 0 .75rem }
.add { background: var(--good-well) }
.del { background: var(--bad-well) }
.hunk { color: var(--soft); background: var(--accent-well) }
article { display: grid; grid-template-columns: 4.6rem minmax(0, 1fr); margin: .45rem 0 }
article > div { padding: .1rem .8rem; border-left: 3px solid var(--line) }
time { padding-top: .15rem; line-height: 1.3; font-variant-numeric: tabular-nums }
time small { font-size: .7rem }
.user > div, .request > div { padding-block: .5rem; border-radius: 0 6px 6px 0 }
.user > div { border-color: var(--accent); background: var(--accent-well) }
.request > div { border-color: var(--warn); background: var(--warn-well) }
.assistant > div { border-color: var(--ink) }
.step > div, .notice > div { border-color: transparent }
@page { margin: 16mm }
@media print {
  :root { font-size: 13px }
  body { max-width: none; padding: 0; font-size: 12.5px; print-color-adjust: exact }
  nav { display: none }
  details::details-content { content-visibility: visible }
  summary { list-style: none }
}
"""
