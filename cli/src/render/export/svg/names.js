// Inferno labels a frame from its tooltip. Here the tooltip has the full name, and the label is the
// short one in `data-name`. So two of its functions are replaced by those of their names here.

function update_text_for_elements(groups) {
    const [width, pad] = [frames.attributes.width.value, 3];
    for (const group of groups) {
        const [box, text] = [find_child(group, "rect"), find_child(group, "text")];
        const pixels = parseFloat(box.getAttribute("width")) * width / 100 - pad;
        const room = Math.floor(pixels / (known_font_width || fontsize * fontwidth));
        text.textContent = fitted([...group.dataset.name], Number(group.dataset.key), room);
        text.setAttribute("x", format_percent(parseFloat(box.getAttribute("x")) + 100 * pad / width));
    }
}

// A name loses its start up to the character `key`, and then its end.
function fitted(name, key, room) {
    if (name.length <= room) return name.join("");
    if (room < 4) return "";
    if (name.length - key + 2 <= room) return ".." + name.slice(2 - room).join("");
    if (name.length - key <= room) return name.slice(key).join("");
    return name.slice(key, key + room - 2).join("") + "..";
}

// A search matches either name, and not the counts.
function g_to_func(group) {
    const names = [group.dataset.name, g_to_text(group).replace(/ \([^(]*\)$/, "")];
    return { match: pattern => names.some(name => pattern.test(name)) };
}
