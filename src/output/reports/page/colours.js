/* The colours of frames, as 0xRRGGBB. All are light enough for one dark colour of text. */

/** By kind: its first hue, the spread of its hues and its saturation. */
const PALETTE = [[220, 0, 16], [0, 0, 0], [14, 34, 92], [192, 24, 62], [95, 45, 48]];
const MATCH_COLOUR = 0xd9a0f5;
const DIMMED_COLOUR = 0xe4e6ea;

/** @type {(hue: number, saturation: number, lightness: number) => number} */
function fromHsl(hue, saturation, lightness) {
  const reach = (saturation / 100) * Math.min(lightness, 100 - lightness);
  const channel = (/** @type {number} */ offset) => {
    const sector = (offset + hue / 30) % 12;
    return Math.round(2.55 * (lightness - reach * clamp(Math.min(sector - 3, 9 - sector), -1, 1)));
  };
  return (channel(0) << 16) | (channel(8) << 8) | channel(4);
}

/** @type {(colour: number) => string} */
const cssColour = (colour) => `#${colour.toString(16).padStart(6, "0")}`;

/** A function has the same colour wherever it is.
 * @type {(kind: number, name: string) => number} */
function kindColour(kind, name) {
  let hash = 0;
  for (let at = Math.max(0, name.length - 32); at < name.length; at++) {
    hash = Math.imul(hash ^ name.charCodeAt(at), 0x01000193);
  }
  const [hue, spread, saturation] = PALETTE[kind];
  return fromHsl(hue + ((hash >>> 16) % (spread + 1)), saturation, spread ? 68 + ((hash >>> 8) % 8) : 84);
}

/** @type {(strength: number) => number} from -1, shrank most, to 1, grew most */
function changeColour(strength) {
  const depth = Math.sqrt(Math.min(1, Math.abs(strength)));
  return fromHsl(strength > 0 ? 4 : 214, Math.min(90, 160 * depth), 88 - 22 * depth);
}

/** @type {(keys: [string, number][]) => HTMLElement[]} */
function legend(keys) {
  return keys.map(([label, colour]) => {
    const swatch = element("i", "");
    swatch.style.background = cssColour(colour);
    return element("span", "key", swatch, label);
  });
}
