// The search's snippets are cut from the text of a page, which has its formulas in TeX.
document.addEventListener("DOMContentLoaded", () => {
  if (typeof Search === "undefined") return;
  const toText = Search.htmlToText;
  Search.htmlToText = (markup, anchor) => {
    const page = new DOMParser().parseFromString(markup, "text/html");
    for (const formula of page.querySelectorAll(".math")) formula.replaceWith(formula.dataset.text ?? "");
    // Folded code holds the captions' TeX; the rest is the page's furniture.
    const unread = ".folded-code, .column-name, .onlyprint, .marks, form, .prev-next-footer, footer";
    for (const part of page.querySelectorAll(unread)) part.remove();
    for (const cell of page.querySelectorAll("dt, dd, td, th")) cell.append(" ");
    return toText(page.documentElement.outerHTML, anchor);
  };
});
