// Inferno labels a frame from its tooltip. Here the tooltip has the full name, and the label is the
// short one in `data-name`. These two take the place of its functions of the same names.

function update_text_for_elements(groups) {
    const [width, pad] = [frames.attributes.width.value, 3];
    for (const group of groups) {
        const [box, text] = [find_child(group, "rect"), find_child(group, "text")];
        const pixels = parseFloat(box.getAttribute("width")) * width / 100 - pad;
        const room = Math.floor(pixels / (known_font_width || fontsize * fontwidth));
        const name = [...group.dataset.name];
        const cut = room < 3 ? "" : ".." + name.slice(2 - room).join("");
        text.textContent = name.length <= room ? name.join("") : cut;
        text.setAttribute("x", format_percent(parseFloat(box.getAttribute("x")) + 100 * pad / width));
    }
}

// A search matches either name, and not the counts.
function g_to_func(group) {
    const names = [group.dataset.name, g_to_text(group).replace(/ \([^(]*\)$/, "")];
    return { match: pattern => names.some(name => pattern.test(name)) };
}
