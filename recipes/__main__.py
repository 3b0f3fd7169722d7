from keras_attn_recipes.command import main

main()
