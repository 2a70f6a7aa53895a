// A library that is opened after the collector has started.
void *plugin_global;
