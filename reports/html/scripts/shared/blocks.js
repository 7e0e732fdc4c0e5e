// The data that `page.py` packed into the page.

export function bytesOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return bytes;
}

export function unpack(name) {
  const packed = new Response(bytesOf(document.getElementById(name).textContent));
  return new Response(packed.body.pipeThrough(new DecompressionStream("deflate"))).json();
}
