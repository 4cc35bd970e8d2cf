// Unpacks what the command wrote into the page.

/** @param {string} id */
async function unpack(id) {
    const text = atob(document.getElementById(id)?.textContent ?? "");
    const packed = new Uint8Array(text.length);
    for (let at = 0; at < text.length; at++) packed[at] = text.charCodeAt(at);
    const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate-raw"));
    return new Uint8Array(await new Response(stream).arrayBuffer());
}

/** @param {Uint8Array} bytes @returns {Columns} */
function readColumns(bytes) {
    let at = 0;
    const number = () => {
        let value = 0;
        for (let place = 1; ; place *= 128) {
            const byte = bytes[at++];
            value += (byte & 127) * place;
            if (!(byte & 128)) return value;
        }
    };
    /** @template {Float64Array | Int32Array} T @param {new (length: number) => T} Type */
    const column = Type => {
        const values = new Type(number());
        for (let index = 0; index < values.length; index++) values[index] = number();
        return values;
    };
    let slice = 0;
    return {
        spotFunction: column(Int32Array),
        nodeParent: column(Int32Array).map((back, node) => (back ? node - back : -1)),
        nodeSpot: column(Int32Array),
        tallies: column(Float64Array).map((value, index) => (value / 1024) ** (index % 3 === 2 ? 2 : 1)),
        rowSlice: column(Int32Array).map(later => (slice += later)),
        rowNode: column(Int32Array),
        rowLane: column(Int32Array),
        rowTally: column(Int32Array),
        eventStart: column(Float64Array).map(micros => micros / 1e6),
        eventLength: column(Float64Array).map(micros => micros / 1e6),
        eventTrack: column(Int32Array),
        eventText: column(Int32Array),
    };
}

const [documentBytes, columnBytes] = await Promise.all([unpack("document"), unpack("columns")]);
/** @type {PageDocument} */
export const page = JSON.parse(new TextDecoder().decode(documentBytes));
export const columns = readColumns(columnBytes);
