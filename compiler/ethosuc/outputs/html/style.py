"""The report's style sheet. It follows the reader's choice of light or dark."""

STYLE = """
:root {
  color-scheme: light dark;
  --page: #f5f6f8; --card: #ffffff; --rule: #dfe3e8; --text: #1b2430; --quiet: #576273;
  --mark: #3b78c4; --peak: #d1580f;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #11151b; --card: #1a2029; --rule: #2f3845; --text: #e7ebf0; --quiet: #9ba7b7;
    --mark: #5e9be6; --peak: #f5914a;
  }
}
* { box-sizing: border-box; }
body {
  max-width: 1180px; margin: 0 auto; padding: 28px 20px; background: var(--page);
  color: var(--text); font: 14px/1.45 system-ui, "Segoe UI", Roboto, "Liberation Sans", sans-serif;
}
h1 { margin: 0; font-size: 26px; overflow-wrap: anywhere; }
h2 { margin: 0; font-size: 16px; }
p { margin: 2px 0 12px; color: var(--quiet); overflow-wrap: anywhere; }
code { font: 12px ui-monospace, Menlo, Consolas, "Liberation Mono", monospace; }
main, dl { display: grid; gap: 14px; }
main { grid-template-columns: repeat(auto-fit, minmax(min(440px, 100%), 1fr)); }
dl { grid-template-columns: repeat(auto-fit, minmax(200px, 1fr)); margin: 18px 0 14px; }
section, dl div {
  min-width: 0; padding: 14px 18px; background: var(--card);
  border: 1px solid var(--rule); border-radius: 10px;
}
section.wide { grid-column: 1 / -1; }
dt, dd { margin: 0; color: var(--quiet); }
dd.figure { color: var(--text); font-size: 24px; font-weight: 600; }
footer p { margin-top: 16px; font-size: 12px; }

.scroll { overflow: auto; }
section:not(.wide) .scroll { max-height: 260px; }
table { width: 100%; border-collapse: collapse; }
th { color: var(--quiet); font-size: 12px; font-weight: 600; white-space: nowrap; }
th, td { padding: 5px 14px 5px 0; text-align: left; vertical-align: baseline; }
td { border-top: 1px solid var(--rule); }
td code { display: inline-block; min-width: 14ch; overflow-wrap: anywhere; }
td p { margin: 0; }
.number { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums; }
.reason { min-width: 340px; }
.bar { height: 9px; border-radius: 0 2px 2px 0; background: var(--mark); }

svg { display: block; width: 100%; }
svg text { fill: var(--quiet); font-size: 12px; }
svg .label { fill: var(--text); font-weight: 600; }
svg line { stroke: var(--rule); }
svg polyline { fill: none; stroke: var(--mark); stroke-width: 1.5; }
svg .mark { fill: var(--mark); }
svg .peak { fill: var(--peak); }
svg .buffer { fill-opacity: 0.7; stroke: var(--card); stroke-width: 0.5; }
svg rect:hover, svg circle:hover { stroke: var(--text); stroke-width: 1.5; }
"""
