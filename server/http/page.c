/* The page's own files, which the build has turned into arrays. They hold nothing about any job. */
#include "server/http/route.h"

#include "server/http/page_files.h"

// clang-format off
#define EACH_MODULE(X) \
    X(app) X(axes) X(choices) X(daemon) X(details) X(dom) X(grid) X(jobs) X(map) X(marks) \
    X(paint) X(states) X(summary) X(text) X(tiles) X(timeline) X(view)

#define DEFINE_RENDER(file) \
    static bool render_##file(srv_http_request *request) { \
        topo_buf_append(&request->body, file, sizeof(file)); \
        return true; \
    }
#define DEFINE_MODULE(name) DEFINE_RENDER(name##_js)
#define MODULE_ROUTE(name) \
    {"/page/" #name ".js", SRV_HTTP_ASSET, "text/javascript; charset=utf-8", NULL, render_##name##_js},

DEFINE_RENDER(index_html)
DEFINE_RENDER(page_css)
DEFINE_RENDER(icon_svg)
EACH_MODULE(DEFINE_MODULE)

const srv_http_route srv_page_routes[] = {
    {"/", SRV_HTTP_ASSET, "text/html; charset=utf-8", NULL, render_index_html},
    {"/page/page.css", SRV_HTTP_ASSET, "text/css; charset=utf-8", NULL, render_page_css},
    {"/page/icon.svg", SRV_HTTP_ASSET, "image/svg+xml", NULL, render_icon_svg},
    EACH_MODULE(MODULE_ROUTE)
    {0},
};
// clang-format on
