// Makes an element like a newer one, and leaves in place what has not changed. So the focus, a
// selection and a click that is under way all last through a refresh.

/** A form that would do something else is another form. @param {Node} node */
function key(node) {
  return node instanceof Element ? `${node.nodeName} ${node.getAttribute("id")} ${node.getAttribute("action")}` : node.nodeName;
}

/** @param {Node} old @param {Node} fresh @param {(old: Element, fresh: Element) => boolean} isKept */
export function morph(old, fresh, isKept) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (isKept(old, fresh) || old.isEqualNode(fresh)) return;
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);

  const unused = [...old.childNodes];
  const children = [...fresh.childNodes].map((node) => {
    const wanted = key(node);
    const place = unused.findIndex((it) => key(it) === wanted);
    const [kept] = place < 0 ? [] : unused.splice(place, 1);
    if (kept) morph(kept, node, isKept);
    return kept ?? node;
  });
  for (const node of unused) node.remove();
  children.forEach((node, place) => {
    // An element that is moved loses the focus, so the text around it gives way.
    for (let there; (there = old.childNodes[place]) instanceof Text && there !== node; ) there.remove();
    if (old.childNodes[place] !== node) old.insertBefore(node, old.childNodes[place] ?? null);
  });
}
