const domNode = document.getElementById("reference");
// With no validator, the document is sent nowhere.
SwaggerUIBundle({ domNode, url: domNode.dataset.url, validatorUrl: null, deepLinking: true });
