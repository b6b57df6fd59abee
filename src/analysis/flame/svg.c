/*
 * Each frame is an <svg> of its own, placed in percent. So the picture fits any width, and the
 * browser clips each label, with or without the script.
 */
#include "analysis/flame/flame.h"
#include "base/span.h"
#include "base/text.h"

#define ROW 17
#define HEAD 40
#define FOOT 26
/* In percent. Narrower frames are not drawn, which bounds the file by the depth of the stacks. */
#define NARROWEST 0.01

struct picture {
	const struct tm_tree *tree;
	const struct tm_tree_link *links;
	const struct tm_flame_style *style;
	unsigned top; /* the highest row that is drawn */
};

static const char sheet[] = "<style>"
                            ".tm-flame{font:12px system-ui,sans-serif}"
                            ".tm-flame .frames svg{cursor:pointer}"
                            ".tm-flame .frames rect{stroke:#fff;stroke-width:.6}"
                            ".tm-flame .frames svg:hover rect{stroke:#000;stroke-width:2}"
                            ".tm-flame .frames .below{opacity:.5}"
                            ".tm-flame .frames .found rect{fill:#e279e6}"
                            ".tm-flame .frames .gone,.tm-flame .frames .narrow text{display:none}"
                            "</style>\n";

static const char script[] =
    "<script><![CDATA[\n"
    "(() => {\n"
    "const root = document.currentScript.closest('svg');\n"
    "const status = root.querySelector('.status'), hint = status.textContent =\n"
    "  'Click a frame to zoom in on it, and the bottom one to zoom out.';\n"
    "const number = (node, name) => parseFloat(node.getAttribute(name));\n"
    "const frames = [...root.querySelectorAll('.frames svg')].map(node => ({node,\n"
    "  x: number(node, 'x'), y: number(node, 'y'), width: number(node, 'width'),\n"
    "  name: node.querySelector('text').textContent}));\n"
    "const holds = (a, b) => a.y >= b.y && a.x < b.x + b.width / 2 &&\n"
    "  b.x + b.width / 2 < a.x + a.width;\n"
    "let focus = frames[0], resting = hint;\n"
    "function draw() {\n"
    "  const pixels = root.getBoundingClientRect().width || 1200;\n"
    "  for (const frame of frames) {\n"
    "    const {node} = frame, below = frame !== focus && holds(frame, focus);\n"
    "    const width = below ? 1 : frame.width / focus.width;\n"
    "    node.classList.toggle('gone', !below && !holds(focus, frame));\n"
    "    node.classList.toggle('below', below);\n"
    "    node.classList.toggle('narrow', width * pixels < 24);\n"
    "    node.setAttribute('x', (below ? 0 : (frame.x - focus.x) / focus.width) * 100 + '%');\n"
    "    node.setAttribute('width', width * 100 + '%');\n"
    "  }\n"
    "}\n"
    "function search(text) {\n"
    "  let share = 0, outer = null;\n"
    "  for (const frame of frames) {\n"
    "    const found = text !== '' && frame !== frames[0] &&\n"
    "      frame.name.toLowerCase().includes(text.toLowerCase());\n"
    "    frame.node.classList.toggle('found', found);\n"
    "    if (found && !(outer && holds(outer, frame))) share += (outer = frame).width;\n"
    "  }\n"
    "  status.textContent = resting = text ? `${share.toFixed(2)}% matches ${text}` : hint;\n"
    "}\n"
    "for (const frame of frames) {\n"
    "  frame.node.onclick = () => { focus = frame; draw(); };\n"
    "  frame.node.onmouseenter = () => { status.textContent = frame.node.firstChild.textContent; "
    "};\n"
    "  frame.node.onmouseleave = () => { status.textContent = resting; };\n"
    "}\n"
    "const box = document.createElementNS('http://www.w3.org/1999/xhtml', 'input');\n"
    "Object.assign(box, {type: 'search', placeholder: 'Search', oninput: () => "
    "search(box.value)});\n"
    "box.style.cssText = 'float:right;margin:8px;width:180px;pointer-events:auto';\n"
    "root.querySelector('foreignObject').append(box);\n"
    "addEventListener('resize', draw);\n"
    "draw();\n"
    "})();\n"
    "]]></script>\n";

/* @text is valid UTF-8 with no control characters, and a NUL after it. XML also refuses U+FFFE and
 * U+FFFF. */
static void add_text(struct tm_buf *out, struct tm_span text)
{
	while (text.len) {
		size_t plain = strcspn(text.ptr, "<>&\xef");

		tm_buf_add(out, text.ptr, plain);
		text = tm_span_after(text, plain);
		if (!text.len)
			return;
		if (tm_span_skip(&text, "<")) {
			tm_buf_add_str(out, "&lt;");
		} else if (tm_span_skip(&text, ">")) {
			tm_buf_add_str(out, "&gt;");
		} else if (tm_span_skip(&text, "&")) {
			tm_buf_add_str(out, "&amp;");
		} else if (tm_span_skip(&text, "\xef\xbf\xbe") || tm_span_skip(&text, "\xef\xbf\xbf")) {
			tm_buf_add_str(out, "&#xfffd;");
		} else {
			tm_buf_add_char(out, *text.ptr);
			text = tm_span_after(text, 1);
		}
	}
}

/* printf() would take its decimal point from the locale of the program that we are part of. */
TM_SPECIALIZE void add_decimal(struct tm_buf *out, double value, int places)
{
	char *start = tm_buf_reserve(out, 2 * (size_t)TM_INT_ROOM);
	uint64_t scale = 1;

	if (!start)
		return;
	for (int i = 0; i < places; i++)
		scale *= 10;
	uint64_t scaled = (uint64_t)(value * (double)scale + 0.5);
	char *point = tm_put_uint(start, scaled / scale);

	/* A 1 in front keeps the zeros, and gives way to the point. */
	tm_buf_commit(out, tm_put_uint(point, scale + scaled % scale));
	*point = '.';
}

static void add_weight(struct tm_buf *out, uint64_t weight, const char *unit)
{
	static const char *const units[] = {" µs", " ms", " s"};
	double value = (double)weight / 1000;
	size_t step = 0;

	if (unit || weight < 1000) {
		tm_buf_add_uint(out, "", weight);
		tm_buf_add_char(out, ' ');
		add_text(out, tm_span_of(unit ? unit : "ns"));
		return;
	}
	for (; value >= 1000 && step < TM_COUNT(units) - 1; step++)
		value /= 1000;
	add_decimal(out, value, 2);
	tm_buf_add_str(out, units[step]);
}

/* The kind gives the hue. The name varies it, so a function looks the same in every picture. */
static void add_colour(struct tm_buf *out, struct tm_span name, enum tm_frame_kind kind, bool cold)
{
	static const struct {
		unsigned hue, saturation;
	} colours[2][3] = {{{25, 12}, {44, 85}, {12, 90}}, {{210, 12}, {165, 55}, {202, 75}}};
	unsigned mix = (unsigned)(tm_hash_bytes(name.ptr, name.len) >> 32);

	tm_buf_add_uint(out, "hsl(", colours[cold][kind].hue + mix % 18);
	tm_buf_add_uint(out, ",", colours[cold][kind].saturation);
	tm_buf_add_uint(out, "%,", 64 + mix / 18 % 14);
	tm_buf_add_str(out, "%)");
}

static double percent(const struct picture *picture, int64_t weight)
{
	int64_t all = picture->links[TM_TREE_ROOT].total;

	return weight < all ? 100 * (double)weight / (double)all : 100;
}

static bool is_drawn(const struct picture *picture, uint32_t frame)
{
	return percent(picture, picture->links[frame].total) >= NARROWEST;
}

static void add_frame(const struct picture *picture, uint32_t index, int64_t start,
                      struct tm_buf *out)
{
	const struct tm_tree_frame *frame = tm_tree_at(picture->tree, index);
	struct tm_span name = tm_intern_get(&picture->tree->names, frame->name);
	double width = percent(picture, picture->links[index].total);

	tm_buf_add_str(out, width < 2 ? "<svg class=\"narrow\" x=\"" : "<svg x=\"");
	add_decimal(out, start ? percent(picture, start) : 0, 5);
	tm_buf_add_uint(out, "%\" y=\"", HEAD + (picture->top - frame->depth) * ROW);
	tm_buf_add_uint(out, "\" height=\"", ROW - 1);
	tm_buf_add_str(out, "\" width=\"");
	add_decimal(out, width, 5);
	tm_buf_add_str(out, "%\"><title>");
	add_text(out, name);
	tm_buf_add_str(out, " (");
	add_weight(out, (uint64_t)picture->links[index].total, picture->style->unit);
	tm_buf_add_str(out, ", ");
	add_decimal(out, width, 2);
	tm_buf_add_str(out, "%)</title><rect width=\"100%\" height=\"100%\" fill=\"");
	add_colour(out, name, frame->kind, picture->style->is_waiting);
	tm_buf_add_str(out, "\"/><text x=\"3\" y=\"12\">");
	add_text(out, name);
	tm_buf_add_str(out, "</text></svg>\n");
}

static void add_frames(const struct picture *picture, struct tm_buf *out)
{
	int64_t starts[TM_MAX_TREE_DEPTH + 2] = {0}; /* by depth, of the next frame there */
	uint32_t at = TM_TREE_ROOT;

	do {
		int64_t *start = &starts[tm_tree_at(picture->tree, at)->depth];

		if (is_drawn(picture, at))
			add_frame(picture, at, *start, out);
		start[1] = *start;
		*start = tm_add_clamped(*start, picture->links[at].total);
		at = tm_tree_next(picture->tree, picture->links, at, !is_drawn(picture, at));
	} while (at != TM_TREE_ROOT);
}

void tm_flame_write_svg(const struct tm_tree *tree, const struct tm_tree_link *links,
                        const struct tm_flame_style *style, struct tm_buf *out)
{
	struct picture picture = {tree, links, style, 0};

	for (uint32_t i = 0; i < tm_tree_size(tree); i++)
		if (links[i].total && is_drawn(&picture, i))
			picture.top = TM_MAX(picture.top, tm_tree_at(tree, i)->depth);
	unsigned height = HEAD + (picture.top + 1) * ROW + FOOT;

	tm_buf_printf(out,
	              "<svg xmlns=\"http://www.w3.org/2000/svg\" class=\"tm-flame\" width=\"100%%\" "
	              "height=\"%u\">\n%s<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n"
	              "<text x=\"8\" y=\"25\" font-size=\"16\">",
	              height, sheet);
	add_text(out, tm_span_of(style->title));
	tm_buf_printf(
	    out,
	    "</text>\n<foreignObject width=\"100%%\" height=\"%u\" pointer-events=\"none\"/>\n"
	    "<text class=\"status\" x=\"8\" y=\"%u\"/>\n<g class=\"frames\">\n",
	    HEAD, height - 8);
	add_frames(&picture, out);
	tm_buf_printf(out, "</g>\n%s</svg>\n", script);
}
